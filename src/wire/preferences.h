/*
 * Makes the user's terminal type, locale and time zone work with what the image has. The host describes them in an exec
 * request's "preferences" (sandbox/preferences.h), and leaves out those that the command's variables settle:
 *
 *   terminal  {entry?}: the variable TERM is the host's, and this is its compiled terminfo entry, as base 64
 *   locale    {LANG?, LC_TIME?, ...}: text is to be UTF-8, and these are the host's choices
 *   zone      {name?, file?, overridesImage}: a value for TZ, and the zone's file as base 64
 */
#pragma once

#include "base/json.h"

#define ZONE_FOLDER "/usr/share/zoneinfo"

/* Whether `text` is short, has only letters, digits and `others`, and so can be a file's name or a relative path. */
static inline bool is_plain_name(const char *text, const char *others)
{
    size_t len = strlen(text);
    for (const char *c = text; *c; c++)
        if (!((*c >= 'a' && *c <= 'z') || (*c >= 'A' && *c <= 'Z') || (*c >= '0' && *c <= '9') || strchr(others, *c)))
            return false;
    return len > 0 && len <= 128 && text[0] != '.' && text[0] != '/' && !strstr(text, "..");
}

static inline bool is_terminal_name(const char *text)
{
    return is_plain_name(text, "+-._");
}

static inline bool is_locale_name(const char *text)
{
    return is_plain_name(text, "-._@");
}

static inline bool is_c_locale(const char *name)
{
    return streq(name, "C") || streq(name, "POSIX");
}

static inline bool is_zone_name(const char *text)
{
    return is_plain_name(text, "+-_/");
}

/* A zone's file ends with its rule for the future, in the syntax of TZ (RFC 8536 section 3.3). */
static inline bool zone_is_utc(struct slice file)
{
    static const char rule[] = "\nUTC0\n";
    return file.len >= strlen(rule) && memcmp(file.data + file.len - strlen(rule), rule, strlen(rule)) == 0;
}

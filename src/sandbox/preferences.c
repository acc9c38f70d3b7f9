/*
 * The sandbox gets these values unasked, so each must look like what it claims to be: a variable is a short word, and a
 * file starts as a terminfo entry or a zone does.
 */
#include "sandbox/preferences.h"

#include <langinfo.h>
#include <limits.h>
#include <locale.h>
#include <termios.h>

#include "base/alloc.h"
#include "base/base64.h"
#include "base/dirs.h"
#include "base/env.h"
#include "base/fs.h"
#include "wire/preferences.h"

enum {
    MAX_TERMINFO_BYTES = 32768, /* as in term(5) */
    MAX_ZONE_BYTES = 256 << 10,
};

static const struct {
    enum env_variable variable;
    bool needs_terminal;
} plain_variables[] = {
    { ENV_NO_COLOR },          { ENV_FORCE_COLOR },     { ENV_CLICOLOR },           { ENV_CLICOLOR_FORCE },
    { ENV_COLORTERM, true },   { ENV_COLORFGBG, true }, { ENV_TERM_PROGRAM, true }, { ENV_TERM_PROGRAM_VERSION, true },
    { ENV_VTE_VERSION, true },
};

/* A sandbox may have put a pipe there, if the folder is a workspace. */
static bool read_regular(const char *path, size_t limit, struct buf *out)
{
    AUTO_CLOSE int fd = open(path, O_RDONLY | O_NONBLOCK | O_NOCTTY | O_CLOEXEC);
    struct stat st;
    return fd >= 0 && fstat(fd, &st) == 0 && S_ISREG(st.st_mode) && read_all(fd, limit, out) == 0;
}

static json_t *as_base64(const struct buf *bytes)
{
    AUTO_FREE char *text = base64_encode(buf_slice(bytes));
    return json_string(text);
}

static json_t *read_terminfo(struct slice folder, const char *name)
{
    /* The folder below is the name's first letter, or in some builds of ncurses its code. */
    AUTO_FREE char *by_letter = xasprintf("%.*s/%c/%s", SLICE_ARGS(folder), name[0], name);
    AUTO_FREE char *by_code = xasprintf("%.*s/%02x/%s", SLICE_ARGS(folder), name[0], name);
    const char *const paths[] = { by_letter, by_code };
    TABLE_EACH(path, paths) {
        AUTO_BUF struct buf entry = { 0 };
        if (read_regular(*path, MAX_TERMINFO_BYTES, &entry) &&
            (after_prefix(buf_str(&entry), "\x1a\x01") || after_prefix(buf_str(&entry), "\x1e\x02")))
            return as_base64(&entry);
    }
    return NULL;
}

/* In the order in which ncurses looks. */
static json_t *find_terminfo(const char *name)
{
    AUTO_FREE char *folders =
        xasprintf("%s:%s/.terminfo:%s:/etc/terminfo:/lib/terminfo:/usr/lib/terminfo:/usr/share/terminfo",
                  env_text(ENV_TERMINFO), dir_home(), env_text(ENV_TERMINFO_DIRS));
    json_t *entry = NULL;
    for (struct slice rest = slice_of(folders), folder; !entry && slice_take_field(&rest, ':', &folder);)
        if (folder.len > 0)
            entry = read_terminfo(folder, name);
    return entry;
}

static json_t *describe_terminal(json_t *env)
{
    if (json_object_get(env, "TERM"))
        return NULL;
    const char *name = env_text(ENV_TERM);
    if (!is_terminal_name(name))
        name = "xterm";
    json_object_set_new(env, "TERM", json_string(name));
    return json_pack("{s:o*}", "entry", find_terminfo(name));
}

static bool is_utf8_locale(const char *name)
{
    if (strcasestr(name, "UTF-8") || strcasestr(name, "utf8"))
        return true;
    if (strchr(name, '.') || is_c_locale(name))
        return false;
    /* Some, such as en_IN, are UTF-8 without saying so. One that the host lacks is no choice of another encoding. */
    locale_t locale = newlocale(LC_CTYPE_MASK, name, (locale_t)0);
    if (!locale)
        return true;
    bool is_utf8 = streq(nl_langinfo_l(CODESET, locale), "UTF-8");
    freelocale(locale);
    return is_utf8;
}

static void add_locale(json_t *locale, const char *variable, const char *name)
{
    if (name && is_locale_name(name) && (is_utf8_locale(name) || (is_c_locale(name) && !streq(variable, "LANG"))))
        json_object_set_new(locale, variable, json_string(name));
}

static json_t *describe_locale(const json_t *env)
{
    static const enum env_variable by_rank[] = { ENV_LC_ALL, ENV_LC_CTYPE, ENV_LANG };
    static const enum env_variable others[] = { ENV_LC_ADDRESS,     ENV_LC_COLLATE,  ENV_LC_IDENTIFICATION,
                                                ENV_LC_MEASUREMENT, ENV_LC_MESSAGES, ENV_LC_MONETARY,
                                                ENV_LC_NAME,        ENV_LC_NUMERIC,  ENV_LC_PAPER,
                                                ENV_LC_TELEPHONE,   ENV_LC_TIME };
    const char *of_text = NULL;
    TABLE_EACH(variable, by_rank) {
        if (json_object_get(env, env_name(*variable)))
            return NULL;
        of_text = of_text ?: env_nonempty(*variable);
    }
    if (of_text && !is_utf8_locale(of_text))
        return NULL;
    /* LC_ALL becomes LANG, so that a script inside can still set one category. */
    const char *all = env_nonempty(ENV_LC_ALL);
    json_t *locale = json_object();
    add_locale(locale, "LANG", all ?: env_nonempty(ENV_LANG));
    add_locale(locale, "LC_CTYPE", all ? NULL : env_nonempty(ENV_LC_CTYPE));
    TABLE_EACH(variable, others)
        if (!all && !json_object_get(env, env_name(*variable)))
            add_locale(locale, env_name(*variable), env_nonempty(*variable));
    return locale;
}

/* "Europe/Berlin" for /usr/share/zoneinfo/Europe/Berlin, and for a link to it. */
static char *zone_name_of(const char *path)
{
    char target[PATH_MAX] = "";
    const char *found = strstr(path, "/zoneinfo/");
    if (!found && readlink(path, target, sizeof target - 1) > 0)
        found = strstr(target, "/zoneinfo/");
    return found ? xstrdup(found + strlen("/zoneinfo/")) : NULL;
}

static json_t *describe_zone(const json_t *env, bool is_host_workload)
{
    const char *chosen = env_nonempty(ENV_TZ), *value = chosen ? chosen + (chosen[0] == ':') : "/etc/localtime";
    if (json_object_get(env, "TZ") || (is_host_workload && !chosen))
        return NULL;
    bool is_path = value[0] == '/';
    AUTO_FREE char *path = is_path ? xstrdup(value) : path_join(env_nonempty(ENV_TZDIR) ?: ZONE_FOLDER, value);
    AUTO_FREE char *name = is_path ? zone_name_of(path) : xstrdup(value);
    AUTO_BUF struct buf file = { 0 };
    if (!read_regular(path, MAX_ZONE_BYTES, &file) || !after_prefix(buf_str(&file), "TZif")) {
        /* Then it may be a rule, such as CET-1CEST,M3.5.0,M10.5.0/3. */
        bool is_rule = !is_path && is_plain_name(value, "+-_/,.:<>");
        return is_rule ? json_pack("{s:s, s:b}", "name", value, "overridesImage", is_host_workload) : NULL;
    }
    if (zone_is_utc(buf_slice(&file)) && !is_host_workload)
        return NULL;
    return json_pack("{s:s*, s:o, s:b}", "name", name && is_zone_name(name) ? name : NULL, "file", as_base64(&file),
                     "overridesImage", is_host_workload);
}

json_t *preferences_describe(json_t *env, bool has_terminal, bool is_host_workload)
{
    TABLE_EACH(row, plain_variables) {
        const char *name = env_name(row->variable), *value = env_text(row->variable);
        if ((has_terminal || !row->needs_terminal) && is_plain_name(value, "+-._;") && !json_object_get(env, name))
            json_object_set_new(env, name, json_string(value));
    }
    return json_pack("{s:o*, s:o*, s:o*}", "terminal", has_terminal ? describe_terminal(env) : NULL, "locale",
                     describe_locale(env), "zone", describe_zone(env, is_host_workload));
}

json_t *preferences_describe_modes(int input)
{
    struct termios modes;
    if (tcgetattr(input, &modes) < 0)
        return NULL;
    json_t *keys = json_array();
    TABLE_EACH(key, modes.c_cc)
        json_array_append_new(keys, json_integer(*key));
    return json_pack("{s:o, s:b}", "keys", keys, "flowControl", (modes.c_iflag & IXON) != 0);
}

/*
 * The origin gets the path that the client sent, and we cannot know what it makes of it. Servers, and chains
 * of them, decode, split and clean up paths in different ways and in different orders. So each such step is
 * one small rewrite here, and a path's readings are all that any sequence of rewrites can make of it. An
 * ordinary path has one reading. Their number is capped, so the work stays linear in the length of the path.
 */
#include "policy/path.h"

#include <ctype.h>

#include "base/alloc.h"
#include "base/buf.h"
#include "policy/policy.h"

/* A rewrite works in place, on a path that starts with '/', and never makes it longer. */
typedef void rewrite(char *path);

/* The byte that a "%XX" at `text` stands for, or -1. */
static int escaped_byte(const char *text)
{
    if (text[0] != '%' || !isxdigit((unsigned char)text[1]) || !isxdigit((unsigned char)text[2]))
        return -1;
    return (int)strtol((char[]){ text[1], text[2], '\0' }, NULL, 16);
}

/* Bytes past ASCII stay encoded in every reading, since they separate nothing. A NUL ends the path. */
static void decode(char *path, bool (*wanted)(int byte))
{
    char *out = path;
    for (const char *in = path; *in;) {
        int byte = escaped_byte(in);
        if (byte >= 0 && byte < 0x80 && wanted(byte)) {
            *out++ = (char)byte;
            in += 3;
        } else {
            *out++ = *in++;
        }
    }
    *out = '\0';
}

/* RFC 3986 §6.2.2.2 */
static bool is_unreserved(int byte)
{
    return isalnum(byte) || (byte != 0 && strchr("-._~", byte));
}

static bool is_not_nul(int byte)
{
    return byte != 0;
}

static bool is_not_separator(int byte)
{
    return byte != 0 && byte != '/' && byte != '\\';
}

static void decode_unreserved(char *path)
{
    decode(path, is_unreserved);
}

static void decode_within_segments(char *path)
{
    decode(path, is_not_separator);
}

static void decode_all(char *path)
{
    decode(path, is_not_nul);
}

/* C code stops at a NUL, and a second parser at a '?' or '#' that the first has decoded. */
static void cut_short(char *path)
{
    path[strcspn(path, "?#")] = '\0';
    char *nul = strstr(path, "%00");
    if (nul)
        *nul = '\0';
}

static void turn_backslashes(char *path)
{
    for (char *at = path; (at = strchr(at, '\\'));)
        *at = '/';
}

/* Servlet containers drop ";name=value" from each segment. */
static void drop_parameters(char *path)
{
    char *out = path;
    for (const char *in = path; *in;) {
        if (*in == ';')
            in += strcspn(in, "/");
        else
            *out++ = *in++;
    }
    *out = '\0';
}

/* Other servers take all that follows the first ';' for parameters. */
static void cut_at_parameters(char *path)
{
    path[strcspn(path, ";")] = '\0';
}

static void merge_slashes(char *path)
{
    char *out = path + 1;
    for (const char *in = out; *in; in++)
        if (*in != '/' || out[-1] != '/')
            *out++ = *in;
    *out = '\0';
}

/* RFC 3986 §5.2.4 */
static void remove_dot_segments(char *path)
{
    size_t len = 0;
    for (const char *in = path; *in;) {
        struct slice segment = { in, 1 + strcspn(in + 1, "/") };
        in += segment.len;
        bool up = slice_is(segment, "/..");
        if (!up && !slice_is(segment, "/.")) {
            memmove(path + len, segment.data, segment.len);
            len += segment.len;
            continue;
        }
        if (up) {
            const char *parent = memrchr(path, '/', len);
            len = parent ? (size_t)(parent - path) : 0;
        }
        if (!*in)
            path[len++] = '/';
    }
    path[len] = '\0';
}

static rewrite *const rewrites[] = {
    decode_unreserved, decode_within_segments, decode_all,    cut_short,           turn_backslashes,
    drop_parameters,   cut_at_parameters,      merge_slashes, remove_dot_segments,
};

/* Spellings that no server tells apart become one: %c3, %C3 and the byte itself. */
static char *spell(struct slice path)
{
    AUTO_BUF struct buf text = { 0 };
    for (size_t i = 0; i < path.len; i++) {
        unsigned char c = (unsigned char)path.data[i];
        if (c == '\0' || c >= 0x80)
            buf_printf(&text, "%%%02X", c);
        else
            buf_add_char(&text, (char)c);
    }
    char *spelled = buf_take(&text);
    for (char *at = spelled; (at = strchr(at, '%')); at++) {
        if (escaped_byte(at) >= 0) {
            at[1] = (char)toupper((unsigned char)at[1]);
            at[2] = (char)toupper((unsigned char)at[2]);
        }
    }
    return spelled;
}

static bool is_plain(const char *path)
{
    return !strpbrk(path, "%#;\\") && !strstr(path, "//") && !strstr(path, "/.");
}

bool path_read(struct slice target, struct strv *readings)
{
    struct slice path = slice_of("");
    slice_take_field(&target, '?', &path);
    strv_add_owned(readings, spell(path));
    if (readings->items[0][0] != '/' || is_plain(readings->items[0]))
        return true;

    for (size_t i = 0; i < readings->len; i++) {
        TABLE_EACH(step, rewrites) {
            AUTO_FREE char *reading = xstrdup(readings->items[i]);
            (*step)(reading);
            if (streq(reading, readings->items[i]) || strv_contains(readings, reading))
                continue;
            if (readings->len == PATH_MAX_READINGS)
                return false;
            strv_add_owned(readings, take_ptr(&reading));
        }
    }
    return true;
}

/* The positions in a glob that the bytes read so far can lead to. */
struct positions {
    uint16_t at[PATH_MAX_GLOB + 1];
    bool held[PATH_MAX_GLOB + 1];
    size_t count;
};

static bool glob_has(struct slice glob, size_t position, const char *text)
{
    size_t len = strlen(text);
    return position + len <= glob.len && memcmp(glob.data + position, text, len) == 0;
}

/* Adds `position`, and those that follow it when a wildcard matches nothing. */
static void reach(struct positions *positions, struct slice glob,
                  size_t position) // NOLINT(misc-no-recursion)
{
    if (positions->held[position])
        return;
    positions->held[position] = true;
    positions->at[positions->count++] = (uint16_t)position;

    if (glob_has(glob, position, "*"))
        reach(positions, glob, position + (glob_has(glob, position, "**") ? 2 : 1));
    else if (glob_has(glob, position, "/**") && (position + 3 == glob.len || glob.data[position + 3] == '/'))
        reach(positions, glob, position + 3);
}

/* Follows every way through the glob at once, so it never backtracks. */
static bool glob_matches(struct slice glob, struct slice path, bool fold_case)
{
    struct positions sets[2], *now = &sets[0], *next = &sets[1];
    TABLE_EACH(set, sets) {
        memset(set->held, 0, glob.len + 1);
        set->count = 0;
    }

    reach(now, glob, 0);
    for (size_t i = 0; i < path.len && now->count > 0; i++) {
        char c = path.data[i];
        while (now->count > 0) {
            size_t position = now->at[--now->count];
            now->held[position] = false;
            if (position == glob.len)
                continue;
            char wanted = glob.data[position];
            if (position + 2 == glob.len && glob_has(glob, position, "**"))
                return true;
            if (wanted == '*' && (c != '/' || glob_has(glob, position, "**")))
                reach(next, glob, position);
            else if (wanted == c || (fold_case && ascii_lower(wanted) == ascii_lower(c)))
                reach(next, glob, position + 1);
        }
        struct positions *spent = now;
        now = next;
        next = spent;
    }
    return now->held[glob.len];
}

static struct slice without_trailing_slash(const char *path)
{
    struct slice s = slice_of(path);
    if (s.len > 0 && s.data[s.len - 1] == '/')
        s.len--;
    return s;
}

bool path_could_match(const struct strv *glob, const struct strv *path)
{
    /* A target such as "*" has no path that could be shown to lie outside the glob. */
    if (path->items[0][0] != '/')
        return true;
    STRV_EACH(form, glob)
        STRV_EACH(reading, path)
            if (glob_matches(slice_of(form), slice_of(reading), true) ||
                glob_matches(without_trailing_slash(form), without_trailing_slash(reading), true))
                return true;
    return false;
}

static bool matches_strictly(const char *form, const char *reading)
{
    return glob_matches(slice_of(form), slice_of(reading), false) &&
           glob_matches(without_trailing_slash(form), without_trailing_slash(reading), false);
}

bool path_must_match(const struct strv *glob, const struct strv *path)
{
    if (path->items[0][0] != '/' || !matches_strictly(glob->items[0], path->items[0]))
        return false;
    for (size_t i = 1; i < path->len; i++) {
        bool matched = false;
        STRV_EACH(form, glob)
            matched = matched || matches_strictly(form, path->items[i]);
        if (!matched)
            return false;
    }
    return true;
}

const char *policy_path_glob_problem(const char *glob)
{
    if (glob[0] != '/')
        return "a path must start with /";
    if (strpbrk(glob, "?#"))
        return "rules match the path alone, with no query or fragment; the wildcards are * and **";
    if (strpbrk(glob, "[]{}\\") || strstr(glob, "***"))
        return "the wildcards are * and **; percent-encode a literal bracket, brace or backslash";
    for (const char *at = glob; *at; at++)
        if ((unsigned char)*at <= ' ' || *at == 0x7f)
            return "a space or control character must be percent-encoded";

    AUTO_STRV struct strv forms = { 0 };
    if (!path_read(slice_of(glob), &forms))
        return "the path is past the limit of 64 readings";
    return strlen(forms.items[0]) > PATH_MAX_GLOB ? "the path is past the limit of 1024 bytes" : NULL;
}

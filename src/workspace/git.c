#include "workspace/git.h"

#include <ctype.h>
#include <libgen.h>
#include <limits.h>

#include "base/alloc.h"
#include "base/fs.h"

int git_read_file(const char *path, size_t limit, struct buf *out)
{
    AUTO_CLOSE int fd = open(path, O_PATH | O_CLOEXEC);
    struct stat st;
    if (fd < 0 || fstat(fd, &st) < 0)
        return negative_errno();
    if (!S_ISREG(st.st_mode))
        return -EINVAL;
    if ((uint64_t)st.st_size > limit)
        return -EFBIG;
    buf_reserve(out, (size_t)st.st_size);
    return read_file_at(AT_FDCWD, FD_PATH(fd), limit, out);
}

char *git_read_pointer(const char *folder, const char *name, const char *prefix)
{
    AUTO_FREE char *path = path_join(folder, name);
    AUTO_BUF struct buf text = { 0 };
    if (git_read_file(path, 1 << 20, &text) < 0)
        return NULL;
    while (text.len > 0 && (text.data[text.len - 1] == '\n' || text.data[text.len - 1] == '\r'))
        text.data[--text.len] = '\0';
    const char *target = after_prefix(buf_str(&text), prefix);
    if (!target)
        return NULL;
    AUTO_FREE char *absolute = target[0] == '/' ? xstrdup(target) : path_join(folder, target);
    return realpath(absolute, NULL);
}

/*
 * The repository is shared along with the worktree, and a sandbox can make the worktree's .git name any repository on the
 * host. So the repository must agree: its record of the worktree must point back, and a sandbox cannot write such a
 * record into a repository that it has never had.
 */
char *git_linked_repository(const char *worktree)
{
    AUTO_FREE char *record = git_read_pointer(worktree, ".git", "gitdir: ");
    if (!record)
        return NULL;
    AUTO_FREE char *back = git_read_pointer(record, "gitdir", "");
    AUTO_FREE char *own = path_join(worktree, ".git");
    if (!streq(back, own))
        return NULL;
    AUTO_FREE char *common = git_read_pointer(record, "commondir", "");
    if (!common)
        return NULL;
    /*
     * A sandbox that once had some plain folder could fill it with such records. A later sandbox on one of its subfolders
     * would then get the whole folder. So the name must be that of a repository, which a sandbox cannot give its workspace.
     */
    const char *suffix = strrchr(common, '.');
    if (!streq(suffix, ".git") && !streq(suffix, ".bare"))
        return NULL;
    AUTO_FREE char *records = path_join(common, "worktrees");
    if (!streq(dirname(record), records) || path_is_within(records, worktree))
        return NULL;
    return take_ptr(&common);
}

/* CRLF reads as '\n', and so does the end of the input, however often it is asked for. */
static char next_char(struct slice *in)
{
    struct slice taken;
    if (slice_take_prefix(in, "\r\n") || !slice_take(in, 1, &taken))
        return '\n';
    return taken.data[0];
}

static bool is_blank(char c)
{
    return c == ' ' || c == '\t' || c == '\r';
}

static char take_name(struct slice *in, char c, const char *also, struct buf *name)
{
    for (; isalnum((unsigned char)c) || (c && strchr(also, c)); c = next_char(in))
        buf_add_char(name, (char)tolower((unsigned char)c));
    while (is_blank(c))
        c = next_char(in);
    return c;
}

static bool take_section(struct slice *in, struct buf *section)
{
    buf_consume(section, section->len);
    char c = take_name(in, next_char(in), "-.", section);
    if (c != '"')
        return c == ']';
    buf_add_char(section, '.');
    while ((c = next_char(in)) != '"') {
        if (c == '\\')
            c = next_char(in);
        if (c == '\n')
            return false;
        buf_add_char(section, c);
    }
    return next_char(in) == ']';
}

/* `c` follows a backslash. A newline there continues the value on the next line. */
static void add_escaped(struct buf *value, char c)
{
    if (c == 'n')
        buf_add_char(value, '\n');
    else if (c == 't')
        buf_add_char(value, '\t');
    else if (c == 'b')
        buf_add_char(value, '\b');
    else if (c != '\n')
        buf_add_char(value, c);
}

static bool take_value(struct slice *in, struct buf *value)
{
    bool quoted = false, comment = false;
    size_t blanks = 0;
    for (char c; (c = next_char(in)) != '\n';) {
        comment = comment || (!quoted && (c == '#' || c == ';'));
        if (comment || (!quoted && is_blank(c))) {
            blanks += value->len > 0;
            continue;
        }
        for (; blanks > 0; blanks--)
            buf_add_char(value, ' ');
        if (c == '"')
            quoted = !quoted;
        else if (c != '\\')
            buf_add_char(value, c);
        else
            add_escaped(value, next_char(in));
    }
    return !quoted;
}

bool git_parse_config(struct slice text, struct strv *pairs)
{
    AUTO_BUF struct buf section = { 0 };
    if (memchr(text.data, '\0', text.len))
        return false;
    for (struct slice in = slice_skip_bom(text), comment; in.len > 0;) {
        char c = next_char(&in);
        if (c == '#' || c == ';') {
            slice_take_field(&in, '\n', &comment);
        } else if (c == '[') {
            if (!take_section(&in, &section) || section.len > PATH_MAX)
                return false;
        } else if (c != '\n' && !is_blank(c)) {
            AUTO_BUF struct buf name = { 0 }, value = { 0 };
            buf_printf(&name, "%s.", buf_str(&section));
            c = take_name(&in, c, "-", &name);
            if (c != '\n' && (c != '=' || !take_value(&in, &value)))
                return false;
            strv_add(pairs, buf_str(&name));
            strv_add(pairs, buf_str(&value));
        }
    }
    return true;
}

/* Version 4 stores how much of the previous path to drop. */
static bool take_dropped(struct slice *in, size_t *ret)
{
    size_t number = 0;
    for (uint32_t byte; number < PATH_MAX && slice_take_uint(in, 1, &byte); number++) {
        number = number << 7 | (byte & 0x7f);
        *ret = number;
        if (!(byte & 0x80))
            return true;
    }
    return false;
}

/* The format is gitformat-index(5). */
bool git_parse_submodules(struct slice index, size_t hash_bytes, struct strv *paths)
{
    enum {
        BEFORE_MODE = 24,
        AFTER_MODE = 12,
        EXTENDED = 0x4000,
        NAME_LENGTH = 0xfff,
        SUBMODULE = 0160000,
    };
    uint32_t version, count, mode, flags;
    if (!slice_take_prefix(&index, "DIRC") || !slice_take_uint(&index, 4, &version) ||
        !slice_take_uint(&index, 4, &count))
        return false;

    char path[PATH_MAX];
    for (size_t len = 0; count > 0; count--) {
        size_t before = index.len, dropped = len;
        struct slice skipped, name;
        if (!slice_take(&index, BEFORE_MODE, &skipped) || !slice_take_uint(&index, 4, &mode))
            return false;
        if (!slice_take(&index, AFTER_MODE + hash_bytes, &skipped) || !slice_take_uint(&index, 2, &flags))
            return false;
        if ((flags & EXTENDED) && !slice_take(&index, 2, &skipped))
            return false;
        if (version == 4 && !take_dropped(&index, &dropped))
            return false;
        if (!slice_take_field(&index, '\0', &name))
            return false;
        if (dropped > len || len - dropped + name.len >= sizeof path)
            return false;
        memcpy(path + len - dropped, name.data, name.len);
        len += name.len - dropped;
        /* Git goes by the stated length, so where that is wrong it would read other entries than we do. */
        if ((flags & NAME_LENGTH) != len)
            return false;
        size_t padding = (8 - (before - index.len) % 8) % 8;
        if (version != 4 && !slice_take(&index, padding, &skipped))
            return false;
        if ((mode & S_IFMT) != SUBMODULE)
            continue;
        if (len == 0)
            return false;
        strv_add_owned(paths, xstrndup(path, len));
    }
    return true;
}

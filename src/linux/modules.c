#include "linux/modules.h"

#include <fnmatch.h>
#include <sys/syscall.h>

#include "base/alloc.h"
#include "base/fs.h"

enum {
    COMPRESSED_FILE = 4 /* MODULE_INIT_COMPRESSED_FILE, of Linux 5.17 */
};

/* A file's name may have dashes where the module's has underscores. */
static bool is_file_of(struct slice path, struct slice name)
{
    const char *slash = memrchr(path.data, '/', path.len);
    const char *file = slash ? slash + 1 : path.data;
    if ((size_t)(path.data + path.len - file) <= name.len || file[name.len] != '.')
        return false;
    for (size_t i = 0; i < name.len; i++)
        if ((file[i] == '-' ? '_' : file[i]) != (name.data[i] == '-' ? '_' : name.data[i]))
            return false;
    return true;
}

static void add_once(struct strv *paths, struct slice path)
{
    AUTO_FREE char *text = slice_dup(path);
    if (path.len > 0 && !strv_contains(paths, text))
        strv_add(paths, text);
}

bool modules_resolve(struct slice index, struct slice name, struct strv *paths)
{
    for (struct slice line, path; slice_take_field(&index, '\n', &line);) {
        if (!slice_take_field(&line, ':', &path) || !is_file_of(path, name))
            continue;
        /* The line lists every module that this one needs. They must be loaded from the last to the first. */
        for (const char *space; line.len > 0 && (space = memrchr(line.data, ' ', line.len));) {
            size_t before = (size_t)(space - line.data);
            add_once(paths, (struct slice){ space + 1, line.len - before - 1 });
            line.len = before;
        }
        add_once(paths, path);
        return true;
    }
    return false;
}

int modules_load(int dir, const char *path)
{
    AUTO_CLOSE int fd = openat(dir, path, O_RDONLY | O_CLOEXEC);
    if (fd < 0)
        return negative_errno();
    int flags = streq(strrchr(path, '.'), ".ko") ? 0 : COMPRESSED_FILE;
    if (syscall(SYS_finit_module, fd, "", flags) < 0 && errno != EEXIST)
        return negative_errno();
    return 0;
}

static void resolve_alias(int dir, struct slice index, const char *wanted, struct strv *paths)
{
    AUTO_BUF struct buf aliases = { 0 };
    read_file_at(dir, "modules.alias", MODULES_INDEX_LIMIT, &aliases);
    for (struct slice rest = buf_slice(&aliases), line, word; slice_take_field(&rest, '\n', &line);) {
        if (!slice_take_prefix(&line, "alias ") || !slice_take_field(&line, ' ', &word) || word.data[0] != wanted[0])
            continue;
        AUTO_FREE char *pattern = slice_dup(word);
        if (fnmatch(pattern, wanted, 0) == 0)
            modules_resolve(index, line, paths);
    }
}

static bool is_loaded(const char *path)
{
    const char *file = strrchr(path, '/') ?: path;
    AUTO_FREE char *state = xasprintf("/sys/module/%.*s/initstate", (int)strcspn(file, "."), file);
    for (char *dash; (dash = strchr(state, '-'));)
        *dash = '_';
    AUTO_BUF struct buf text = { 0 };
    return read_file_at(AT_FDCWD, state, 64, &text) == 0 && after_prefix(buf_str(&text), "live");
}

int modules_probe(int dir, const char *wanted)
{
    AUTO_BUF struct buf index = { 0 };
    AUTO_STRV struct strv paths = { 0 };
    int r = read_file_at(dir, "modules.dep", MODULES_INDEX_LIMIT, &index);
    if (r < 0)
        return r;
    if (!modules_resolve(buf_slice(&index), slice_of(wanted), &paths))
        resolve_alias(dir, buf_slice(&index), wanted, &paths);
    /* An alias may name drivers for other processors too, so one failure does not end it. */
    r = -ENOENT;
    STRV_EACH(path, &paths)
        r = is_loaded(path) ? 0 : modules_load(dir, path);
    return r;
}

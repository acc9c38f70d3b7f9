#include "workspace/git.h"

#include <libgen.h>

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

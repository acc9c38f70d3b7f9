#include "sandbox/apply/owned.h"

#include <libgen.h>

#include "base/alloc.h"
#include "base/fs.h"

int owned_like_folder(int folder, int file)
{
    struct stat st;
    if (geteuid() == 0 && (fstat(folder, &st) < 0 || fchown(file, st.st_uid, st.st_gid) < 0))
        return negative_errno();
    return 0;
}

int owned_make_folders(const char *path)
{
    int existing = open_without_links(path, O_RDONLY | O_DIRECTORY);
    if (existing != -ENOENT)
        return existing;
    AUTO_FREE char *copy = xstrdup(path);
    AUTO_CLOSE int parent = owned_make_folders(dirname(copy));
    if (parent < 0)
        return parent;
    const char *name = strrchr(path, '/') + 1;
    if (mkdirat(parent, name, 0777) < 0)
        return negative_errno();
    AUTO_CLOSE int made = open_beneath(parent, name, O_RDONLY | O_DIRECTORY);
    int r = made < 0 ? made : owned_like_folder(parent, made);
    return r < 0 ? r : take_fd(&made);
}

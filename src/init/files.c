#include "init/files.h"

#include <libgen.h>

#include "base/alloc.h"
#include "base/fs.h"
#include "init/user.h"

static int write_one(const struct account *user, const json_t *file, struct error *err)
{
    const char *given = json_get_text(file, "path"), *below_home = after_prefix(given, "~/");
    AUTO_FREE char *path = below_home ? xasprintf("%s/%s", user->home, below_home) : xstrdup(given);
    struct stat existing;
    if (json_get_bool(file, "keep") && lstat(path, &existing) == 0)
        return 0;

    AUTO_FREE char *parent = xstrdup(path);
    mode_t mode = json_object_get(file, "mode") ? (mode_t)json_get_int(file, "mode") : 0600;
    int r = make_dirs(dirname(parent), 0755);
    if (r == 0)
        r = replace_file_at(AT_FDCWD, path, slice_of(json_get_text(file, "content")), mode, false);
    return r < 0 ? error_code(err, r, "cannot write %s in the sandbox", path) : 0;
}

int files_write(const json_t *request, struct error *err)
{
    AUTO_ACCOUNT struct account user = { 0 };
    int r = user_find(json_get_text(request, "user"), &user, err);
    if (r == 0)
        r = user_become(&user, err);
    JSON_EACH(file, json_object_get(request, "files"))
        if (r == 0)
            r = write_one(&user, file, err);
    return r;
}

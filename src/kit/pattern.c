#include "kit/pattern.h"

#include <dlfcn.h>

#include "base/dirs.h"

int pattern_matches(const char *pattern, const char *text, struct error *err)
{
    static int (*match)(const char *pattern, const char *text, char **ret_problem);
    if (!match) {
        AUTO_FREE char *path = dir_program("kitbox-re2.so");
        void *module = dlopen(path, RTLD_LAZY | RTLD_LOCAL);
        *(void **)&match = module ? dlsym(module, "kitbox_re2_match") : NULL;
        if (!match)
            return error_set(err, -ENOENT, "cannot load RE2: %s; reinstall kitbox", dlerror());
    }
    AUTO_FREE char *problem = NULL;
    int r = match(pattern, text, &problem);
    return r < 0 ? error_set(err, -EINVAL, "not a valid RE2 pattern: %s", problem ?: "out of memory") : r;
}

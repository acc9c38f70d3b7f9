#include "store/builtin.h"

#include "base/alloc.h"
#include "base/dirs.h"

/* Known by name, so that a damaged installation never sends one of them to a registry. */
static const char *const names[] = { "cagent", "claude", "codex", "copilot", "gemini", "gh", "kiro", "shell" };

bool builtin_exists(const char *name)
{
    TABLE_EACH(known, names)
        if (streq(*known, name))
            return true;
    return false;
}

void builtin_list(struct strv *list)
{
    TABLE_EACH(name, names)
        strv_add(list, *name);
}

char *builtin_folder(void)
{
    AUTO_FREE char *beside = dir_program("kits"), *installed = dir_program("../../share/kitbox/kits");
    char *folder = realpath(beside, NULL);
    if (!folder)
        folder = realpath(installed, NULL);
    return folder;
}

int builtin_descriptor(const char *name, char **ret_path, struct error *err)
{
    AUTO_FREE char *folder = builtin_folder();
    if (!folder)
        return error_set(err, -ENOENT, "the built-in Kit %s is missing from share/kitbox/kits; install kitbox again",
                         name);
    *ret_path = xasprintf("%s/%s.yaml", folder, name);
    return 0;
}

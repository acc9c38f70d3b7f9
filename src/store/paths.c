#include "store/paths.h"

#include <fnmatch.h>
#include <inttypes.h>

#include "base/alloc.h"
#include "base/dirs.h"
#include "base/fs.h"
#include "store/record.h"

char *path_of_sandbox(const char *id)
{
    return xasprintf(SANDBOXES_FOLDER "/%s", id);
}

char *path_of_sandbox_file(const char *id, const char *name)
{
    return xasprintf(SANDBOXES_FOLDER "/%s/%s", id, name);
}

char *path_of_root(const struct sandbox *sandbox)
{
    return xasprintf(SANDBOXES_FOLDER "/%s/" ROOT_FOLDER_PREFIX "%" PRId64, sandbox->id, sandbox->settings.generation);
}

char *path_of_volume(const char *id)
{
    return xasprintf(VOLUMES_FOLDER "/%s", id);
}

char *path_of_pushed_kits(const char *sandbox_name)
{
    return xasprintf(KIT_REGISTRY_FOLDER "/%s", sandbox_name);
}

char *path_in_data(const char *relative)
{
    AUTO_FREE char *data = dir_path(DIR_DATA);
    return xasprintf("%s/%s", data, relative);
}

char *path_of_clone(const struct sandbox *sandbox)
{
    AUTO_FREE char *given = dir_path(DIR_DATA);
    AUTO_FREE char *data = path_resolve(given);
    AUTO_FREE char *clone = path_of_sandbox_file(sandbox->id, CLONE_FOLDER);
    return xasprintf("%s/%s", data, clone);
}

bool path_is_control_socket(const char *path)
{
    return fnmatch("*/" SANDBOXES_FOLDER "/*/" CONTROL_SOCKET_FILE, path, 0) == 0;
}

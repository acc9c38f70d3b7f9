#include "store/paths.h"

#include <inttypes.h>

#include "base/alloc.h"
#include "base/dirs.h"
#include "base/fs.h"

char *path_of_root(const struct sandbox *sandbox)
{
    return xasprintf("sandboxes/%s/root-%" PRId64, sandbox->id, sandbox->settings.generation);
}

char *path_of_clone(const struct sandbox *sandbox)
{
    AUTO_FREE char *given = dir_path(DIR_DATA), *data = path_resolve(given);
    return xasprintf("%s/sandboxes/%s/clone", data, sandbox->id);
}

#include "sandbox/blocked/stored.h"

#include "base/alloc.h"
#include "base/fs.h"
#include "sandbox/blocked/queue.h"
#include "store/paths.h"

void sandboxes_free(sandboxes *list)
{
    LIST_EACH(sandbox, list)
        sandbox_free(sandbox);
    free(list->items);
}

static bool has_queue(const char *id)
{
    AUTO_FREE char *relative = path_of_sandbox_file(id, BLOCKED_QUEUE_FILE);
    AUTO_FREE char *path = path_in_data(relative);
    return access(path, F_OK) == 0;
}

int stored_queue_owners(sandboxes *list, struct error *err)
{
    AUTO_STRV struct strv names = { 0 }, ids = { 0 };
    int r = sandbox_list_names_and_ids(&names, &ids, err);
    if (r < 0)
        return r;
    STRV_EACH(id, &ids) {
        if (!has_queue(id))
            continue;
        struct sandbox sandbox;
        r = sandbox_load(id, &sandbox, err);
        if (r == 0)
            LIST_ADD(list, sandbox);
        else if (r == -ENOENT || r == -EBADMSG)
            error_clear(err);
        else
            return r;
    }
    return 0;
}

int stored_queue_open_dir(const struct sandbox *sandbox, struct error *err)
{
    AUTO_FREE char *relative = path_of_sandbox(sandbox->id);
    AUTO_FREE char *path = path_in_data(relative);
    int dir = open_dir_at(AT_FDCWD, path);
    return dir < 0 ? error_code(err, dir, "cannot open the folder of sandbox '%s'", sandbox->name) : dir;
}

int stored_queue_read(const struct sandbox *sandbox, struct blocked_queue *ret, struct error *err)
{
    AUTO_CLOSE int dir = stored_queue_open_dir(sandbox, err);
    if (dir == -ENOENT) {
        error_clear(err);
        *ret = (struct blocked_queue){ .entries = json_array() };
        return 0;
    }
    if (dir < 0)
        return dir;
    int r = blocked_queue_load(dir, ret, err);
    if (r < 0)
        return error_wrap(err, r, "sandbox '%s'", sandbox->name);
    AUTO_NEED_JUDGE struct need_judge judge = { .sandbox = sandbox };
    queue_prune(ret, &judge);
    return 0;
}

#include "sandbox/checkpoint/space.h"

#include "base/fs.h"
#include "sandbox/usage.h"
#include "store/paths.h"
#include "workspace/checkpoint_call.h"
#include "workspace/checkpoint_store.h"

static int measure_store(const char *name, uint64_t *ret, struct error *err)
{
    AUTO_STRV struct strv paths = { 0 };
    strv_add(&paths, name);
    return usage_measure(&paths, ret, err);
}

static int expire_in_store(const json_t *listed, bool dry_run, uint64_t *ret, struct error *err)
{
    AUTO_FREE char *path = path_in_data(json_get_text(listed, "name"));
    AUTO_CLOSE int store = open_dir_at(AT_FDCWD, path);
    if (store < 0)
        return store == -ENOENT ? 0 : error_code(err, store, "cannot open %s", path);
    json_t *request = json_pack("{s:s, s:b}", "op", "expire", "dryRun", dry_run);
    AUTO_JSON json_t *result = NULL;
    int r = checkpoint_call(&(struct checkpoint_call){ request, json_get_text(listed, "path"), .store = store },
                            &result, err);
    *ret = (uint64_t)json_get_int(result, "freed");
    return r;
}

int checkpoints_prune(bool dry_run, uint64_t *bytes, struct error *err)
{
    AUTO_JSON json_t *stores = checkpoint_stores_list();
    JSON_EACH(store, stores) {
        const char *name = json_get_text(store, "name");
        uint64_t freed = 0;
        int r = checkpoint_store_is_abandoned(name) ? measure_store(name, &freed, err)
                                                    : expire_in_store(store, dry_run, &freed, err);
        if (r < 0)
            return error_wrap(err, r, "the checkpoints of %s", json_get_text(store, "path"));
        *bytes += freed;
    }
    if (!dry_run)
        checkpoint_stores_sweep();
    return 0;
}

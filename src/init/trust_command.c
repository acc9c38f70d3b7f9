#include "init/trust_command.h"

#include "base/alloc.h"
#include "base/text.h"
#include "compose/environment.h"
#include "init/engine.h"
#include "init/trust.h"
#include "init/trust_browsers.h"
#include "trust/hash.h"
#include "trust/variables.h"

/*
 * A bundle of the image's or the user's own lacks our roots. It may be read-only, or lie in a workspace, so the command
 * gets a copy that has them. Only certificates are copied: the file may hold a key that the command cannot read.
 */
static char *copy_with_our_roots(const char *path)
{
    AUTO_BUF struct buf theirs = { 0 }, copy = { 0 };
    AUTO_ROOTS struct roots roots = { 0 };
    if (store_read(path, &theirs) < 0 || roots_add_file(&roots, TRUST_ROOTS_PATH) < 0 || roots.count == 0 ||
        store_contains(&theirs, &roots.items[0].pem))
        return NULL;
    struct pem_block block;
    for (struct slice rest = buf_slice(&theirs); pem_take_certificate(&rest, &block);)
        buf_add(&copy, block.whole.data, block.whole.len);
    if (copy.len == 0)
        return NULL;
    roots_extend_bundle(&roots, &copy);

    uint8_t digest[SHA256_BYTES];
    hash_sha256(slice_of(path), digest);
    AUTO_FREE char *hex = text_hex(digest, sizeof digest), *name = xasprintf(INIT_OWN_FOLDER "/bundle-%.16s.pem", hex);
    int r = store_ensure(name, buf_slice(&copy));
    store_report(r, name);
    return r < 0 ? NULL : take_ptr(&name);
}

void trust_prepare_command(const json_t *request)
{
    json_t *env = json_object_get(request, "env");
    TRUST_VARIABLES_EACH(variable)
    {
        const char *path = json_get_text(env, variable->name);
        if (!variable->names_bundle || path[0] != '/' || streq(path, TRUST_BUNDLE_PATH))
            continue;
        AUTO_FREE char *copy = copy_with_our_roots(path);
        if (copy)
            json_object_set_new(env, variable->name, json_string(copy));
    }
    if (access(ENGINE_RUNC, F_OK) == 0)
        json_object_set_new(env, "PATH", json_sprintf(ENGINE_TOOLS ":%s", json_get_str(env, "PATH") ?: STANDARD_PATH));
    /* For a browser that the command starts with sudo. */
    if (geteuid() == 0 && json_object_get(request, "workspaces"))
        browsers_attach_home("/root", NULL, json_object_get(request, "workspaces"));
}

void trust_enter_command(const json_t *request)
{
    if (json_object_get(request, "workspaces"))
        browsers_attach_home(getenv("HOME") ?: "", getenv("XDG_DATA_HOME"), json_object_get(request, "workspaces"));
}

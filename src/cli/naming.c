#include "cli/naming.h"

#include <ctype.h>

#include "base/alloc.h"
#include "base/buf.h"
#include "base/digest.h"
#include "sandbox/manage.h"
#include "sandbox/sweep.h"
#include "sandbox/workspace.h"

enum {
    NAME_LIMIT = 128,
    PART_LIMIT = 48
};

static bool is_name_character(char c)
{
    return isalnum((unsigned char)c) || (c && strchr("_.+-", c));
}

/* The last part of `path`, up to any of `stops`, in the characters that a name may have. */
static char *name_part(const char *path, const char *stops, const char *otherwise)
{
    size_t len = strlen(path);
    while (len > 0 && path[len - 1] == '/')
        len--;
    const char *slash = memrchr(path, '/', len);
    AUTO_BUF struct buf part = { 0 };
    bool gap = false;
    for (const char *c = slash ? slash + 1 : path; c < path + len && !strchr(stops, *c) && part.len < PART_LIMIT; c++) {
        bool fits = part.len > 0 ? is_name_character(*c) : isalnum((unsigned char)*c);
        if (fits)
            buf_printf(&part, "%s%c", gap && part.len > 0 ? "-" : "", *c);
        gap = !fits;
    }
    return xstrdup(part.len > 0 ? part.data : otherwise);
}

char *naming_agent(const char *reference)
{
    return name_part(after_prefix(reference, "oci:") ?: reference, ":@#", "workload");
}

int naming_find(const char *name, struct sandbox *ret, struct error *err)
{
    sweep_once();
    int r = sandbox_load(name, ret, err);
    if (r == 0)
        sweep_sandbox(ret->id);
    if (r < 0 || !manage_collect(ret))
        return r;
    sandbox_free(ret);
    return sandbox_load(name, ret, err);
}

static int check_name(const char *name, struct error *err)
{
    bool valid = isalnum((unsigned char)name[0]);
    for (const char *c = name; *c; c++)
        valid = valid && is_name_character(*c);
    if (!valid)
        return error_set(err, -EINVAL,
                         "'%s' is no sandbox name: start with a letter or digit, and go on with "
                         "those and _ . + -",
                         name);
    if (strlen(name) > NAME_LIMIT)
        return error_set(err, -EINVAL, "a sandbox's name has a limit of %d characters", NAME_LIMIT);
    return 0;
}

static char *default_name(const struct sandbox *draft)
{
    const char *workspace = workspaces_first(draft->settings);
    AUTO_FREE char *folder = name_part(workspace ?: "", "", workspace ? "workspace" : "sandbox");
    AUTO_FREE char *plain = xasprintf("%s-%s", json_get_text(draft->settings, "agent"), folder);
    /* A run with --rm is always a new sandbox, and several may run side by side. */
    if (json_get_bool(draft->settings, "ephemeral"))
        return xasprintf("%s-%.8s", plain, draft->id);

    /* Two projects may have folders of one name. The later one's sandbox is told apart by its path. */
    AUTO_FREE char *digest = digest_of(slice_of(workspace ?: ""));
    AUTO_FREE char *distinct = xasprintf("%s-%.6s", plain, digest_hex(digest));
    AUTO_ERROR struct error ignored = { 0 };
    AUTO_SANDBOX struct sandbox other = { 0 };
    if (sandbox_load(distinct, &other, &ignored) == 0)
        return take_ptr(&distinct);
    bool taken =
        sandbox_load(plain, &other, &ignored) == 0 && !streq(workspaces_first(other.settings) ?: "", workspace ?: "");
    return taken ? take_ptr(&distinct) : take_ptr(&plain);
}

int naming_choose(const char *wanted, struct sandbox *draft, struct error *err)
{
    draft->name = wanted ? xstrdup(wanted) : default_name(draft);
    return check_name(draft->name, err);
}

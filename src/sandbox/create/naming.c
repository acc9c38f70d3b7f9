#include "sandbox/create/naming.h"

#include <ctype.h>

#include "base/alloc.h"
#include "base/buf.h"
#include "base/digest.h"
#include "sandbox/kitbox.h"
#include "sandbox/names.h"
#include "workspace/workspace.h"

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

int naming_check(const char *name, struct error *err)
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

/* How well a name suits the sandbox of a folder. Later is better. */
enum fit {
    FIT_TAKEN, /* by a sandbox of another folder, or by what one left */
    FIT_FREE,
    FIT_HAS_OUR_DATA,
    FIT_UNREADABLE, /* a record that is left for the caller to report */
    FIT_IS_OUR_SANDBOX,
};

struct candidate {
    char *name;
    enum fit fit;
    struct name_use use;
};

static void candidate_free(struct candidate *candidate)
{
    free(candidate->name);
    name_use_free(&candidate->use);
}

/* `names_folder` says that the name has a digest of the folder's path in it, which stands in for a record. */
static int judge(struct candidate *candidate, const char *folder, bool names_folder, struct error *err)
{
    AUTO_ERROR struct error ignored = { 0 };
    AUTO_SANDBOX struct sandbox other = { 0 };
    int r = kitbox_find(candidate->name, &other, &ignored);
    if (r != -ENOENT) {
        if (r < 0)
            candidate->fit = FIT_UNREADABLE;
        else if (streq(workspaces_first(&other.settings) ?: "", folder))
            candidate->fit = FIT_IS_OUR_SANDBOX;
        return 0;
    }
    const struct name_use *use = &candidate->use;
    r = names_look_up(candidate->name, &candidate->use, err);
    if (!use->has_data && !use->has_secrets)
        candidate->fit = FIT_FREE;
    else if (streq(use->folder, folder) || (names_folder && (!use->folder || !use->has_data)))
        candidate->fit = FIT_HAS_OUR_DATA;
    return r;
}

static void explain(const struct candidate *plain, const char *chosen)
{
    const struct name_use *use = &plain->use;
    if (use->has_data && !use->folder)
        notice("the name '%s' holds data from a folder that is not on record, so this sandbox is '%s' and starts "
               "afresh. If that data is this project's, use --name %s",
               plain->name, chosen, plain->name);
    else if (use->has_secrets && !use->has_data)
        notice("the secrets for '%s' were not set in this folder, so this sandbox is '%s' and lacks them. If they are "
               "this project's, use --name %s",
               plain->name, chosen, plain->name);
}

/* Two projects may have folders of one name. The later one's sandbox is told apart by a digest of its path. */
static int default_name(const struct sandbox *draft, char **ret, struct error *err)
{
    const char *folder = workspaces_first(&draft->settings) ?: "";
    AUTO_FREE char *last = name_part(folder, "", *folder ? "workspace" : "sandbox");
    CLEANUP(candidate_free)
    struct candidate plain = { xasprintf("%s-%s", draft->settings.agent, last) };
    /* A run with --rm is always a new sandbox, and several may run side by side. */
    if (draft->settings.ephemeral) {
        *ret = xasprintf("%s-%.8s", plain.name, draft->id);
        return 0;
    }

    AUTO_FREE char *digest = digest_of(slice_of(folder));
    CLEANUP(candidate_free) struct candidate distinct = { xasprintf("%s-%.6s", plain.name, digest_hex(digest)) };
    int r = judge(&distinct, folder, true, err);
    if (r < 0)
        return r;
    if (distinct.fit == FIT_TAKEN) {
        candidate_free(&distinct);
        distinct = (struct candidate){ xasprintf("%s-%.24s", plain.name, digest_hex(digest)) };
        r = judge(&distinct, folder, true, err);
        if (r < 0)
            return r;
    }
    r = judge(&plain, folder, false, err);
    if (r < 0)
        return r;
    if (plain.fit == FIT_TAKEN && distinct.fit == FIT_TAKEN)
        return error_set(err, -EEXIST, "the names '%s' and '%s' belong to other folders; choose one with --name",
                         plain.name, distinct.name);
    if (plain.fit == FIT_TAKEN && distinct.fit == FIT_FREE)
        explain(&plain, distinct.name);
    *ret = take_ptr(plain.fit >= distinct.fit ? &plain.name : &distinct.name);
    return 0;
}

int naming_choose(const char *wanted, struct sandbox *draft, struct error *err)
{
    if (!wanted)
        return default_name(draft, &draft->name, err);
    draft->name = xstrdup(wanted);
    return naming_check(draft->name, err);
}

#include "compose/member.h"

#include "base/alloc.h"
#include "base/text.h"
#include "kit/args.h"

void member_free(struct member *member)
{
    free(member->ref);
    free(member->name);
    free(member->origin);
    free(member->digest);
    free(member->built);
    free(member->tag);
    kit_free(&member->kit);
    json_decref(member->image);
    json_decref(member->layers);
    json_decref(member->template);
    json_decref(member->files);
    json_decref(member->given);
    *member = (struct member){ 0 };
}

void members_free(struct members *members)
{
    for (size_t i = 0; i < members->count; i++)
        member_free(&members->items[i]);
    free(members->items);
    *members = (struct members){ 0 };
}

struct member *members_add(struct members *members)
{
    members->items = xreallocarray(members->items, members->count + 1, sizeof *members->items);
    members->items[members->count] = (struct member){ 0 };
    return &members->items[members->count++];
}

static int compare_identity(const struct member *a, const struct member *b)
{
    return member_is_workload(b) - member_is_workload(a) ?: strcmp(a->name, b->name) ?: strcmp(a->digest, b->digest) ?: strcmp(a->origin, b->origin);
}

static int compare_members(const void *left, const void *right)
{
    const struct member *a = left, *b = right;
    return compare_identity(a, b) ?: strcmp(a->ref, b->ref);
}

void members_settle(struct members *members)
{
    if (members->count == 0)
        return;
    qsort(members->items, members->count, sizeof *members->items, compare_members);
    AUTO_JSON json_t *uses = json_object();
    size_t kept = 0;
    for (size_t i = 0; i < members->count; i++) {
        struct member *member = &members->items[i];
        if (kept > 0 && compare_identity(&members->items[kept - 1], member) == 0) {
            member_free(member);
            continue;
        }
        json_object_set_new(uses, member->name, json_integer(json_get_int(uses, member->name) + 1));
        members->items[kept++] = *member;
    }
    members->count = kept;
    for (struct member *member = members->items; member < members->items + kept; member++)
        if (json_get_int(uses, member->name) > 1) {
            free(member->name);
            member->name = xstrdup(member->ref);
        }
}

static bool is_named(const struct member *member, const char *kit)
{
    return streq(member->name, kit) || streq(member->ref, kit) || streq(member->origin, kit);
}

static int report_unused(const struct members *members, const char *kit, const char *name, struct error *err)
{
    AUTO_STRV struct strv names = { 0 };
    for (const struct member *member = members->items; member < members->items + members->count; member++) {
        const json_t *declared = member_field(member, "args");
        if (kit)
            strv_add(&names, member->name);
        else if (json_object_get(declared, name))
            return error_set(err, -EINVAL, "--kit-arg: the arg \"%s\" of %s is set when the Kit is built, not now",
                             name, member->name);
        JSON_EACH_KEY(key, value, kit ? NULL : declared)
            strv_add(&names, key);
    }
    AUTO_FREE char *hint = suggestion(kit ?: name, &names);
    return error_set(err, -EINVAL, "--kit-arg: no Kit %s \"%s\"%s", kit ? "is named" : "declares the arg", kit ?: name,
                     hint);
}

static int give_arg(struct members *members, const char *setting, bool qualified, struct error *err)
{
    const char *equals = strchr(setting, '=');
    if (!equals || !text_is_utf8(slice_of(setting)))
        return error_set(err, -EINVAL, "--kit-arg takes [KIT.]NAME=VALUE, in UTF-8");
    AUTO_FREE char *target = xstrndup(setting, (size_t)(equals - setting));
    char *dot = strrchr(target, '.');
    if (qualified != (dot != NULL))
        return 0;
    const char *kit = dot ? target : NULL, *name = dot ? dot + 1 : target;
    if (dot)
        *dot = '\0';

    bool used = false;
    for (struct member *member = members->items; member < members->items + members->count; member++) {
        const json_t *arg = json_object_get(member_field(member, "args"), name);
        if (kit ? !is_named(member, kit) : !arg || arg_phase_of(arg) != ARGS_CREATE)
            continue;
        member->given = member->given ?: json_object();
        json_object_set_new(member->given, name, json_string(equals + 1));
        used = true;
    }
    return used ? 0 : report_unused(members, kit, name, err);
}

int members_give_args(struct members *members, const struct strv *settings, struct error *err)
{
    /* A value for one Kit wins over a value for all, wherever it stands. */
    for (int qualified = 0; qualified < 2; qualified++)
        STRV_EACH(setting, settings) {
            int r = give_arg(members, setting, qualified, err);
            if (r < 0)
                return r;
        }
    return 0;
}

#include "compose/resolve.h"

#include "base/alloc.h"
#include "kit/names.h"

enum visit {
    UNSEEN,
    OPEN,
    PLACED,
};

struct resolver {
    struct members *members;
    json_t *providers; /* name to {index, versions} */
    json_t *edges;     /* for each member, the indexes of those that it follows */
    struct strv faults;

    enum visit *visits;
    size_t *trail; /* the open members, outermost first */
    struct members ordered;
};

#define FAULT(resolver, ...)                                                                                           \
    ((resolver)->faults.len < KIT_PROBLEM_LIMIT ? strv_add_owned(&(resolver)->faults, xasprintf(__VA_ARGS__)) : (void)0)

static const struct member *provider_in(const struct resolver *r, const json_t *provider)
{
    return &r->members->items[json_get_int(provider, "index")];
}

static void add_provides(struct resolver *r, size_t index)
{
    const struct member *member = &r->members->items[index];
    const char *fallback = tag_version(member->tag) ?: json_string_value(member_field(member, "version"));
    JSON_EACH(item, member_field(member, "provides")) {
        AUTO_FREE char *name = name_normalized(json_string_value(item));
        AUTO_FREE char *version = provide_version(json_string_value(item));
        if (!json_object_get(r->providers, name))
            json_object_set_new(r->providers, name, json_pack("{sI s[]}", "index", (json_int_t)index, "versions"));
        const json_t *provider = json_object_get(r->providers, name);
        json_t *versions = json_object_get(provider, "versions");
        if (provider_in(r, provider) != member)
            FAULT(r, "%s and %s both provide %s, and a name has one provider; drop one of them",
                  provider_in(r, provider)->ref, member->ref, name);
        else if (json_array_size(versions) < KIT_PROBLEM_LIMIT)
            json_array_append_new(versions, json_pack("s?", version ?: fallback));
    }
}

static bool provider_meets(const json_t *provider, const char *requirement)
{
    JSON_EACH(version, json_object_get(provider, "versions"))
        if (requirement_met(requirement, json_string_value(version)))
            return true;
    return false;
}

static const char *version_of(const json_t *provider)
{
    return json_string_value(json_array_get(json_object_get(provider, "versions"), 0));
}

static void add_edges(struct resolver *r, const struct member *member, const char *list, json_t *edges)
{
    bool required = streq(list, "requires");
    JSON_EACH(item, member_field(member, list)) {
        const char *entry = json_string_value(item);
        AUTO_FREE char *name = name_normalized(entry);
        const json_t *provider = json_object_get(r->providers, name);
        if (!provider || provider_in(r, provider) == member) {
            if (required)
                FAULT(r, "%s requires \"%s\", which no other Kit here provides; add one that does with --kit",
                      member->ref, entry);
        } else if (provider_meets(provider, entry)) {
            json_array_append(edges, json_object_get(provider, "index"));
        } else {
            FAULT(r, "%s %s \"%s\", but %s provides %s%s", member->ref, required ? "requires" : "integrates with",
                  entry, provider_in(r, provider)->ref, version_of(provider) ? "version " : "it without a version",
                  version_of(provider) ?: "");
        }
    }
}

static void check_conflicts(struct resolver *r, const struct member *member)
{
    JSON_EACH(item, member_field(member, "conflicts")) {
        AUTO_FREE char *name = name_normalized(json_string_value(item));
        const json_t *provider = json_object_get(r->providers, name);
        if (provider)
            FAULT(r, "%s conflicts with \"%s\", which %s provides; drop one of them", member->ref,
                  json_string_value(item), provider_in(r, provider)->ref);
    }
}

static void report_cycle(struct resolver *r, size_t index, size_t depth)
{
    size_t start = 0;
    while (start < depth && r->trail[start] != index)
        start++;
    AUTO_BUF struct buf cycle = { 0 };
    for (size_t i = start; i < depth; i++)
        buf_printf(&cycle, "%s -> ", r->members->items[r->trail[i]].ref);
    FAULT(r, "these Kits depend on each other in a cycle: %s%s", buf_str(&cycle), r->members->items[index].ref);
}

static void place(struct resolver *r, size_t index, size_t depth)
{
    if (r->visits[index] == OPEN && r->faults.len < KIT_PROBLEM_LIMIT)
        report_cycle(r, index, depth);
    if (r->visits[index] != UNSEEN)
        return;
    r->visits[index] = OPEN;
    r->trail[depth] = index;
    JSON_EACH(edge, json_array_get(r->edges, index))
        place(r, (size_t)json_integer_value(edge), depth + 1);
    r->visits[index] = PLACED;
    r->ordered.items[r->ordered.count++] = r->members->items[index];
}

static json_t *list_provides(const struct resolver *r)
{
    json_t *provides = json_object();
    JSON_EACH_KEY(name, provider, r->providers)
        if (!name_is_derived(name))
            json_object_set_new(
                provides, name,
                json_pack("{ss ss*}", "kit", provider_in(r, provider)->name, "version", version_of(provider)));
    return provides;
}

int resolve_members(struct members *members, json_t **ret_provides, struct error *err)
{
    AUTO_JSON json_t *providers = json_object();
    AUTO_JSON json_t *edges = json_array();
    AUTO_FREE enum visit *visits = xcalloc(members->count + 1, sizeof *visits);
    AUTO_FREE size_t *trail = xcalloc(members->count + 1, sizeof *trail);
    AUTO_FREE struct member *ordered = xcalloc(members->count + 1, sizeof *ordered);
    struct resolver r = { members, providers, edges, .visits = visits, .trail = trail, .ordered.items = ordered };

    for (size_t i = 0; i < members->count; i++)
        add_provides(&r, i);
    for (size_t i = 0; i < members->count; i++) {
        json_array_append_new(edges, json_array());
        add_edges(&r, &members->items[i], "requires", json_array_get(edges, i));
        add_edges(&r, &members->items[i], "integrates", json_array_get(edges, i));
        check_conflicts(&r, &members->items[i]);
    }
    for (size_t i = 0; i < members->count; i++)
        place(&r, i, 0);

    AUTO_STRV struct strv faults = r.faults;
    if (faults.len > 0) {
        AUTO_FREE char *all = strv_join(&faults, "\n");
        return error_refuse(err, "%s", all);
    }
    *ret_provides = list_provides(&r);
    free(members->items);
    members->items = take_ptr(&ordered);
    return 0;
}

int resolve_one_workload(const struct members *members, struct error *err)
{
    const struct member *workload = NULL;
    for (const struct member *member = members->items; member < members->items + members->count; member++) {
        if (member_is_workload(member) && workload)
            return error_refuse(err, "%s and %s are both workloads, and a composition has exactly one", workload->ref,
                                member->ref);
        if (member_is_workload(member))
            workload = member;
    }
    return workload ? 0
                    : error_refuse(err, "these Kits are all mixins, and a composition needs exactly one workload; "
                                        "name one, such as host, and add the mixins with --kit");
}

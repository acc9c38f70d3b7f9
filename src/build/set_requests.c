/*
 * The capabilities of a merged set (SPEC-v3 §7.1.1 and §9.5). No I/O.
 *
 * Requests that compete are reconciled here when all of them are ordinary and literal. Otherwise their outcome
 * depends on selection or on values that only a sandbox has, so each stays apart, in a group, for the runtime.
 */
#include "base/alloc.h"
#include "build/steps.h"
#include "compose/merge.h"
#include "kit/capability.h"
#include "kit/requests.h"
#include "kit/types/types.h"

enum treatment {
    ALONE, /* nothing competes with it */
    RECONCILED,
    APART,
};

static bool is_literal(const json_t *request)
{
    AUTO_FREE char *text = json_canonical(json_object_get(request, "config") ?: request);
    return !has_reference(text);
}

static const char *space_of(const json_t *request)
{
    return capability_key_space(json_get_text(request, "type"));
}

static json_t *source_of(const json_t *request)
{
    return json_incref(json_object_get(request, "source"))
               ?: json_pack("{sO sO}", "kit", json_object_get(request, "kit"), "path",
                            json_object_get(request, "path"));
}

/* The effective requests of all contributions, and {key space: treatment}. */
static json_t *survey(const json_t *contributions, json_t *treatments)
{
    json_t *all = json_array();
    AUTO_JSON json_t *undecided = json_object();
    JSON_EACH(contribution, contributions) {
        const json_t *items = json_object_get(contribution, "effective");
        AUTO_JSON json_t *requests = requests_of(items);
        JSON_EACH(request, requests) {
            json_object_set(request, "kit", json_object_get(contribution, "ref"));
            json_object_set(request, "origin", json_object_get(contribution, "ref"));
            json_object_set(request, "kind", json_object_get(contribution, "kind"));
            const char *space = space_of(request);
            /* Context stays apart so that each body keeps its Kit, and is lost with a profile that is skipped. */
            if (json_object_get(json_array_get(items, (size_t)json_get_int(request, "item")), "group") ||
                !is_literal(request) || after_prefix(space, SANDBOX_TYPE("agent-context@")))
                json_object_set_new(undecided, space, json_true());
            json_object_set_new(treatments, space,
                                json_integer(!json_object_get(treatments, space) ? ALONE
                                             : json_object_get(undecided, space) ? APART
                                                                                 : RECONCILED));
        }
        json_array_extend(all, requests);
    }
    return all;
}

/* These describe the whole sandbox. A runtime settles a difference, but a publisher may not. */
static int check_restatements(const json_t *requests, struct error *err)
{
    static const char *const types[] = { SANDBOX_TYPE("resources@1"), SANDBOX_TYPE("agent-sessions@1"),
                                         SANDBOX_TYPE("agent-interactive-sessions@1") };
    TABLE_EACH(type, types) {
        const json_t *first = request_find(requests, *type);
        JSON_EACH(request, requests)
            if (streq(json_get_str(request, "type"), *type) &&
                !json_equal(json_object_get(first, "config"), json_object_get(request, "config")))
                return error_refuse(err, "%s and %s declare different %s, and a set has one",
                                    json_get_text(first, "kit"), json_get_text(request, "kit"), *type);
    }
    return 0;
}

static void drop_if_empty(json_t *object, const char *key)
{
    const json_t *value = json_object_get(object, key);
    if (json_array_size(value) == 0 && json_object_size(value) == 0)
        json_object_del(object, key);
}

static json_t *authored_rules(const json_t *entries)
{
    json_t *rules = json_array();
    AUTO_JSON json_t *seen = json_object();
    JSON_EACH(entry, entries) {
        json_object_del(entry, "kit");
        AUTO_JSON json_t *spelled =
            json_object_get(entry, "methods") ? json_pack("[O]", entry) : json_incref(json_object_get(entry, "hosts"));
        JSON_EACH(rule, spelled) {
            AUTO_FREE char *key = json_canonical(rule);
            if (!json_object_get(seen, key))
                json_array_append(rules, rule);
            json_object_set_new(seen, key, json_true());
        }
    }
    return rules;
}

/* From a plan's form of a config (compose/plan.h) back to its page's. */
static void restore_config(const char *space, json_t *config)
{
    static const char *const phases[] = { "install", "runtime" }, *const verdicts[] = { "allow", "deny" };
    static const char *const steps[] = { "install", "startup", "files" };
    if (streq(space, NETWORK_KEY_SPACE))
        TABLE_EACH(name, phases) {
            json_t *phase = json_object_get(config, *name);
            TABLE_EACH(verdict, verdicts) {
                json_object_set_new(phase, *verdict, authored_rules(json_object_get(phase, *verdict)));
                drop_if_empty(phase, *verdict);
            }
            drop_if_empty(config, *name);
        }
    if (streq(space, SANDBOX_TYPE("lifecycle@1")))
        TABLE_EACH(list, steps) {
            JSON_EACH(step, json_object_get(config, *list)) {
                json_object_del(step, "kit");
                json_object_del(step, "at");
            }
            drop_if_empty(config, *list);
        }
}

static json_t *reconciled_item(const json_t *request)
{
    json_t *config = json_deep_copy(json_object_get(request, "config"));
    restore_config(space_of(request), config);
    return json_pack("{sO sO* sO* so* so* so}", "type", json_object_get(request, "type"), "name",
                     json_object_get(request, "name"), "description", json_object_get(request, "description"),
                     "optional", json_get_bool(request, "optional") ? json_true() : NULL, "config", config, "source",
                     source_of(request));
}

/* Unknown types have no rule but that equal requests are one. */
static void add_unknown(const json_t *requests, json_t *merged)
{
    AUTO_JSON json_t *seen = json_object();
    JSON_EACH(request, requests) {
        if (capability_find(json_get_text(request, "type")))
            continue;
        const json_t *config = json_object_get(request, "config");
        AUTO_FREE char *text = json_object_size(config) > 0 ? json_canonical(config) : xstrdup("");
        AUTO_FREE char *key = xasprintf("%s %s", json_get_text(request, "type"), text);
        if (json_object_get(seen, key))
            request_join(json_object_get(seen, key), request);
        else
            json_object_set(seen, key, request_start(merged, request));
    }
}

/* Fills `by_space` with the reconciled items. It also judges every other request that no host can skip. */
static int reconcile(const json_t *requests, const json_t *treatments, json_t *by_space, struct error *err)
{
    AUTO_JSON json_t *certain = json_array(), *warnings = json_array(), *merged = NULL;
    JSON_EACH(request, requests)
        if (json_get_int(treatments, space_of(request)) == RECONCILED ||
            (is_literal(request) && !json_get_bool(request, "optional")))
            json_array_append(certain, request);
    int r = check_restatements(certain, err) ?: merge_requests(certain, false, warnings, &merged, err);
    if (r < 0)
        return r;
    add_unknown(certain, merged);
    JSON_EACH(request, merged) {
        json_object_update_missing_new(by_space, json_pack("{s[]}", space_of(request)));
        json_array_append_new(json_object_get(by_space, space_of(request)), reconciled_item(request));
    }
    return 0;
}

/* Block ids are scoped by the contribution's number. */
static json_t *scoped_blocks(const json_t *item, size_t number, bool ordinary)
{
    json_t *blocks = json_array();
    if (ordinary)
        json_array_append_new(blocks, json_sprintf("%zu", number));
    JSON_EACH(id, json_object_get(item, "declarationBlocks"))
        json_array_append_new(blocks, json_sprintf("%zu/%s", number, json_string_value(id)));
    return blocks;
}

static json_t *kept_item(const json_t *written, const json_t *contribution, size_t number, size_t index, bool apart)
{
    json_t *item = json_deep_copy(written), *kit = json_object_get(contribution, "ref");
    AUTO_JSON json_t *source = json_pack("{sO so}", "kit", kit, "path", json_sprintf("capabilities[%zu]", index));
    const json_t *members = json_object_get(json_object_get(item, "group"), "capabilities");
    JSON_EACH(member, json_object_get(item, "source") ? NULL : members)
        json_object_update_missing_new(
            member, json_pack("{s{sO so}}", "source", "kit", kit, "path",
                              json_sprintf("capabilities[%zu].group.capabilities[%zu]", index, member_index)));
    json_object_update_missing_new(item, json_pack("{sO}", "source", source));
    json_t *blocks = scoped_blocks(item, number, !members && apart);
    if (!members && apart) {
        json_t *optional = json_get_bool(item, "optional") ? json_true() : NULL;
        json_object_del(item, "optional");
        json_object_del(item, "declarationBlocks");
        item = json_pack("{s{so* s[o]} sO}", "group", "optional", optional, "capabilities", item, "source",
                         json_object_get(item, "source"));
    }
    json_object_set_new(item, "declarationBlocks", blocks);
    drop_if_empty(item, "declarationBlocks");
    return item;
}

int set_merge_requests(const json_t *contributions, json_t **ret, struct error *err)
{
    AUTO_JSON json_t *treatments = json_object(), *by_space = json_object();
    AUTO_JSON json_t *requests = survey(contributions, treatments);
    int r = reconcile(requests, treatments, by_space, err);
    if (r < 0)
        return r;
    *ret = json_array();
    JSON_EACH(contribution, contributions)
        JSON_EACH(item, json_object_get(contribution, "written")) {
            const char *space = json_object_get(item, "group") ? "" : space_of(item);
            json_int_t treatment = json_get_int(treatments, space);
            if (treatment != RECONCILED) {
                json_array_append_new(
                    *ret, kept_item(item, contribution, contribution_index, item_index, treatment == APART));
                continue;
            }
            json_array_extend(*ret, json_object_get(by_space, space));
            json_object_del(by_space, space);
        }
    return 0;
}

#include "kit/capability.h"

#include "base/digest.h"
#include "kit/types/types.h"
#include "policy/host.h"

static const struct capability_type *const types[] = {
    &type_network_policy_1,
    &type_network_policy_2,
    &type_credential,
    &type_ssh_agent,
    &type_volume,
    &type_host_mount,
    &type_port,
    &type_host_port,
    &type_usb_device,
    &type_resources,
    &type_privileged,
    &type_long_running,
    &type_lifecycle,
    &type_agent_context_1,
    &type_agent_context_2,
    &type_acp,
    &type_agent_sessions,
    &type_agent_interactive_sessions,
    &type_agent_skills,
    &type_agent_skill,
    &type_git_identity,
    &type_kit_registry,
    &type_sbx,
    &type_dockerd,
};

const struct capability_type *capability_find(const char *type)
{
    TABLE_EACH(row, types)
        if (streq((*row)->type, type))
            return *row;
    return NULL;
}

const char *capability_key_space(const char *type)
{
    const struct capability_type *known = capability_find(type);
    return known && known->key_space ? known->key_space : type;
}

void capabilities_judge(struct check *c, const json_t *requests, bool complete)
{
    TABLE_EACH(row, types)
        if ((*row)->judge && request_find(requests, (*row)->type))
            (*row)->judge(c, requests, complete);
}

char *capability_suggestion(const char *type)
{
    AUTO_STRV struct strv names = { 0 };
    TABLE_EACH(row, types)
        strv_add(&names, (*row)->type);
    return suggestion(type, &names);
}

void keys_by_path(const json_t *config, struct strv *keys)
{
    strv_add_owned(keys, xasprintf("the path %s", json_get_text(config, "path")));
}

json_t *request_find(const json_t *requests, const char *type)
{
    JSON_EACH(request, requests)
        if (streq(json_get_str(request, "type"), type))
            return request;
    return NULL;
}

char *request_place(const json_t *request)
{
    const char *kit = json_get_str(request, "kit");
    const json_t *source = json_object_get(request, "source");
    AUTO_BUF struct buf place = { 0 };
    buf_printf(&place, "%s%s%s", kit ?: "", kit ? ", " : "", json_get_text(request, "path"));
    if (source)
        buf_printf(&place, " (from %s, %s)", json_get_str(source, "kit") ?: "a listed Kit",
                   json_get_text(source, "path"));
    return buf_take(&place);
}

json_t *request_start(json_t *merged, const json_t *request)
{
    json_t *copy = json_deep_copy(request);
    json_object_set_new(copy, "askers", json_array());
    static const char *const for_selection[] = { "item", "groupName", "selected" };
    TABLE_EACH(key, for_selection)
        json_object_del(copy, *key);
    request_join(copy, request);
    json_array_append_new(merged, copy);
    return copy;
}

void request_join(json_t *into, const json_t *request)
{
    static const char *const labels[] = { "name", "description" };
    TABLE_EACH(label, labels)
        if (!json_object_get(into, *label) && json_object_get(request, *label))
            json_object_set(into, *label, json_object_get(request, *label));
    if (!json_get_bool(request, "optional"))
        json_object_set_new(into, "optional", json_false());
    json_array_append_new(json_object_get(into, "askers"), json_pack("{sO* sO}", "kit", json_object_get(request, "kit"),
                                                                     "path", json_object_get(request, "path")));
}

void request_clash_as(struct check *c, enum problem_code code, const json_t *request, const json_t *first,
                      const char *what, const char *reason)
{
    AUTO_FREE char *place = request_place(first);
    check_fail_request_as(c, code, request, NULL, "%s conflicts with %s%s%s: %s", json_get_text(request, "type"), place,
                          *what ? " over " : "", what, reason);
}

void surface_add(json_t *surface, const char *format, ...)
{
    va_list args;
    va_start(args, format);
    AUTO_FREE char *line = xvasprintf(format, args);
    va_end(args);
    json_object_set_new(surface, line, json_true());
}

bool surface_has(const json_t *surface, const char *format, ...)
{
    va_list args;
    va_start(args, format);
    AUTO_FREE char *line = xvasprintf(format, args);
    va_end(args);
    return json_object_get(surface, line) != NULL;
}

void surface_add_request(json_t *surface, const json_t *request)
{
    const struct capability_type *type = capability_find(json_get_str(request, "type"));
    const json_t *config = json_object_get(request, "config");
    if (type && type->grants) {
        type->grants(config, surface);
    } else if (!type) {
        AUTO_FREE char *text = json_object_size(config) > 0 ? json_canonical(config) : xstrdup("{}");
        AUTO_FREE char *digest = digest_of(slice_of(text));
        surface_add(surface, "other %s %s", json_get_text(request, "type"), digest);
    }
}

static char *describe_other(const struct grant *grant, UNUSED const char **ret_detail)
{
    return xasprintf("use %s, a type that kitbox does not know (config %.19s)", grant->word[1] ?: "",
                     grant->word[2] ?: "");
}

static const struct grant_kind *find_grant_kind(struct slice word)
{
    static const struct grant_kind other = { "other", 3, .describe = describe_other };
    TABLE_EACH(row, types)
        if ((*row)->grant_kind && slice_is(word, (*row)->grant_kind->word))
            return (*row)->grant_kind;
    return slice_is(word, other.word) ? &other : NULL;
}

const struct grant_kind *grant_parse(const char *line, struct grant *ret)
{
    const struct grant_kind *kind = find_grant_kind((struct slice){ line, strcspn(line, " ") });
    *ret = (struct grant){ xstrdup(line) };
    char *rest = ret->storage;
    for (size_t i = 0; kind && i < kind->words; i++)
        ret->word[i] = i + 1 < kind->words ? strsep(&rest, " ") : rest;
    return kind;
}

void grant_free(struct grant *grant)
{
    free(grant->storage);
}

const char *phase_words(const char *phase)
{
    return streq(phase, "runtime") ? "" : streq(phase, "install") ? " during install" : " in either phase";
}

char *host_folded(const char *host)
{
    struct host_pattern pattern;
    if (host_pattern_parse(host, &pattern))
        return xstrdup(host);
    return pattern.kind == PATTERN_ANY ? host_with_port("*", pattern.port) : host_pattern_text(&pattern);
}

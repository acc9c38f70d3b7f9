/* agent-context@1 and @2, which choose their profiles alike and differ in how the bodies travel. */
#include "kit/types/types.h"

static const char *rule_directory(const char *text)
{
    return strchr(text, '\\') ? "must not hold a backslash" : streq(text, "/") ? NULL : rule_canonical_path(text);
}

static const char *rule_filename(const char *text)
{
    return strpbrk(text, "/\\") || streq(text, ".") || streq(text, "..") ? "must be a single file name" : NULL;
}

static void check_profile(struct check *c, json_t *config)
{
    bool directory = json_object_get(config, "directory"), filename = json_object_get(config, "filename");
    if (directory && !filename)
        check_fail(c, "directory", "directory needs a filename beside it");
    if (filename && !directory && streq(c->kind, "mixin"))
        check_fail(c, "filename", "only a workload may give a filename alone; a mixin needs a directory too");
}

static void check_config_1(struct check *c, json_t *config)
{
    check_profile(c, config);
    if (json_object_get(config, "content") && json_object_get(config, "contentFile"))
        check_fail(c, "contentFile", "content and contentFile exclude each other");
}

static void check_config_2(struct check *c, json_t *config)
{
    check_profile(c, config);
    if (json_object_size(config) == 0 && !c->args)
        check_fail(c, NULL, "needs a profile (filename), content, or both");
}

#define PROFILE_FIELDS                                                                                                 \
    { "filename", SHAPE(SHAPE_TEXT, .rule = rule_filename), .blank_is_absent = true },                                 \
        { "directory", SHAPE(SHAPE_TEXT, .rule = rule_directory) },                                                    \
    {                                                                                                                  \
        "content", &shape_text, .blank_is_absent = true                                                                \
    }

static const struct shape config_1 = {
    SHAPE_OBJECT,
    .fields = FIELDS(PROFILE_FIELDS, { "contentFile", SHAPE(SHAPE_TEXT, .references = REFERENCES_BUILD_ONLY),
                                       .blank_is_absent = true }),
    .check = check_config_1,
};

static const struct shape config_2 = {
    SHAPE_OBJECT,
    .fields = FIELDS(PROFILE_FIELDS, { "contentFile", &shape_text,
                                       .refusal = "agent-context@2 has no contentFile; put the text in content" }),
    .check = check_config_2,
};

static char *destination(const json_t *config)
{
    const char *directory = json_get_str(config, "directory");
    return directory ? xasprintf("the profile %s/%s", directory, json_get_text(config, "filename")) : NULL;
}

static bool has_body(const json_t *config)
{
    return json_object_get(config, "content") || json_object_get(config, "contentFile");
}

static void keys_2(const json_t *config, struct strv *list)
{
    strv_add_owned(list, destination(config) ?: xstrdup("the default profile"));
}

static void keys_1(const json_t *config, struct strv *list)
{
    keys_2(config, list);
    if (has_body(config))
        strv_add(list, "the Kit's one body");
}

static json_t *start_profile(json_t *profiles, const json_t *request)
{
    const json_t *config = json_object_get(request, "config");
    json_t *profile = request_start(profiles, request);
    json_object_set_new(profile, "config",
                        json_pack("{sO* sO*}", "filename", json_object_get(config, "filename"), "directory",
                                  json_object_get(config, "directory")));
    return profile;
}

/* One request for each explicit destination; without any, one for the workload's filename, or for none. */
static json_t *choose_profiles(struct check *c, const json_t *requests)
{
    json_t *profiles = json_array();
    AUTO_JSON json_t *by_destination = json_object();
    const json_t *starter = NULL;
    JSON_EACH(request, requests) {
        AUTO_FREE char *key = destination(json_object_get(request, "config"));
        if (key && json_object_get(by_destination, key))
            request_join(json_object_get(by_destination, key), request);
        else if (key)
            json_object_set(by_destination, key, start_profile(profiles, request));
    }
    JSON_EACH(request, json_array_size(profiles) == 0 ? requests : NULL) {
        if (!json_object_get(json_object_get(request, "config"), "filename"))
            continue;
        if (starter)
            request_clash(c, request, starter, "the default profile", "only one may name its file");
        starter = starter ?: request;
    }
    if (json_array_size(profiles) == 0) {
        starter = starter ?: json_array_get(requests, 0);
        start_profile(profiles, starter);
    }
    JSON_EACH(request, requests)
        if (request != starter && !json_object_get(json_object_get(request, "config"), "directory"))
            request_join(json_array_get(profiles, 0), request);
    return profiles;
}

/* Every profile carries every body, which is `size` bytes. */
static void finish(struct check *c, const json_t *requests, const char *field, json_t *body, size_t size,
                   json_t *merged)
{
    AUTO_JSON json_t *profiles = choose_profiles(c, requests);
    size *= json_array_size(profiles);
    if (size > KIT_SIZE_LIMIT) {
        check_fail_request_as(c, PROBLEM_TOO_LARGE, json_array_get(requests, 0), NULL,
                              "the Kits' agent context comes to %zu bytes, over the size limit of 512 KiB", size);
        return;
    }
    if (size > KIT_SIZE_WARNING)
        check_warn_as(c, PROBLEM_TOO_LARGE, NULL,
                      "the Kits' agent context comes to %zu bytes, over the advisory budget of 64 KiB", size);
    JSON_EACH(profile, profiles)
        json_object_set(json_object_get(profile, "config"), field, body);
    json_array_extend(merged, profiles);
}

static void combine_1(struct check *c, const json_t *requests, json_t *merged)
{
    AUTO_JSON json_t *bodies = json_array();
    size_t size = 0;
    JSON_EACH(request, requests) {
        const json_t *config = json_object_get(request, "config");
        if (!has_body(config))
            continue;
        json_array_append_new(bodies, json_pack("{sO* sO* sO*}", "kit", json_object_get(request, "kit"), "content",
                                                json_object_get(config, "content"), "contentFile",
                                                json_object_get(config, "contentFile")));
        size += strlen(json_get_text(config, "content")) + strlen(json_get_text(config, "contentFile"));
    }
    finish(c, requests, "bodies", bodies, size, merged);
}

static void combine_2(struct check *c, const json_t *requests, json_t *merged)
{
    AUTO_BUF struct buf text = { 0 };
    JSON_EACH(request, requests) {
        const char *content = json_get_str(json_object_get(request, "config"), "content");
        if (content)
            buf_printf(&text, "%s%s", text.len > 0 ? "\n\n" : "", content);
    }
    AUTO_JSON json_t *content = json_string(buf_str(&text));
    finish(c, requests, "content", content, text.len, merged);
}

static const json_t *find_required(const json_t *requests, const char *type)
{
    JSON_EACH(request, requests)
        if (streq(json_get_str(request, "type"), type) && !json_get_bool(request, "optional"))
            return request;
    return NULL;
}

static void judge(struct check *c, const json_t *requests, UNUSED bool complete)
{
    const json_t *first = find_required(requests, type_agent_context_1.type);
    const json_t *second = find_required(requests, type_agent_context_2.type);
    if (first && second)
        request_clash_as(c, PROBLEM_MIXED_VERSIONS, second, first, "", "agent-context@1 and @2 cannot be mixed");
}

const struct capability_type type_agent_context_1 = {
    .type = SANDBOX_TYPE("agent-context@1"),
    .config = &config_1,
    .keys = keys_1,
    .combine = combine_1,
};

const struct capability_type type_agent_context_2 = {
    .type = SANDBOX_TYPE("agent-context@2"),
    .config = &config_2,
    .keys = keys_2,
    .rival = SANDBOX_TYPE("agent-context@1"),
    .combine = combine_2,
    .judge = judge,
};

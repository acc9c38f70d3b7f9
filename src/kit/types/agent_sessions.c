/* agent-sessions@1 and agent-interactive-sessions@1 */
#include "kit/types/types.h"

static void check_placeholder(struct check *c, const json_t *config, const char *verb, const char *placeholder)
{
    const json_t *tail = json_object_get(config, verb);
    JSON_EACH(item, tail)
        if (strstr(json_string_value(item), placeholder) || has_reference(json_string_value(item)))
            return;
    if (tail)
        check_fail_as(c, PROBLEM_MISSING_PLACEHOLDER, verb, "must hold %s, or the caller's input would be dropped",
                      placeholder);
}

static void check_verbs(struct check *c, json_t *config)
{
    if (json_object_size(config) == 0)
        check_fail(c, NULL, "declares no verb; drop the entry");
    check_placeholder(c, config, "prompt", "{{.Prompt}}");
    check_placeholder(c, config, "resume", "{{.SessionID}}");
}

/* Here an empty list is an absent verb. In the interactive type it is the launch command alone. */
static void check_headless(struct check *c, json_t *config)
{
    static const char *const verbs[] = { "prompt", "resume", "continue", "list" };
    TABLE_EACH(verb, verbs)
        if (json_array_size(json_object_get(config, *verb)) == 0)
            json_object_del(config, *verb);
    check_verbs(c, config);
}

static const struct shape headless = {
    SHAPE_OBJECT,
    .fields =
        FIELDS({ "prompt", &shape_texts }, { "resume", &shape_texts }, { "continue", &shape_texts },
               { "list", SHAPE(SHAPE_LIST, .item = &shape_text, .shorthand = &shape_text, .widen = command_in_shell) }),
    .check = check_headless,
};

static const struct shape interactive = {
    SHAPE_OBJECT,
    .fields = FIELDS({ "prompt", &shape_texts }, { "resume", &shape_texts }, { "continue", &shape_texts },
                     { "newSession", &shape_texts }, { "sessionPicker", &shape_texts }, { "list", &shape_command }),
    .no_nulls = true,
    .check = check_verbs,
};

/* The verbs drive the workload's agent, so where the workload states them, a mixin's are set aside. */
static void combine_headless(struct check *c, const json_t *requests, json_t *merged)
{
    const json_t *first = json_array_get(requests, 0);
    JSON_EACH(request, requests)
        if (streq(json_get_str(request, "kind"), "workload") && !streq(json_get_str(first, "kind"), "workload"))
            first = request;
    json_t *into = request_start(merged, first);
    JSON_EACH(request, requests) {
        if (request == first)
            continue;
        if (json_equal(json_object_get(request, "config"), json_object_get(first, "config")))
            request_join(into, request);
        else if (streq(json_get_str(request, "kind"), json_get_str(first, "kind")))
            request_clash(c, request, first, "", "their verbs differ");
        else
            check_warn(c, NULL, "the agent-sessions@1 of %s is not used: the workload's governs",
                       json_get_text(request, "kit"));
    }
}

static bool is_literal(const json_t *argv)
{
    JSON_EACH(item, argv)
        if (has_reference(json_string_value(item)))
            return false;
    return argv != NULL;
}

static void judge(struct check *c, const json_t *requests, UNUSED bool complete)
{
    static const struct {
        const char *ours, *type, *theirs;
    } agreements[] = {
        { "newSession", SANDBOX_TYPE("lifecycle@1"), "interactive" },
        { "list", SANDBOX_TYPE("agent-sessions@1"), "list" },
    };
    const json_t *request = request_find(requests, type_agent_interactive_sessions.type);
    TABLE_EACH(row, agreements) {
        const json_t *other = request_find(requests, row->type);
        const json_t *ours = json_object_get(json_object_get(request, "config"), row->ours);
        const json_t *theirs = json_object_get(json_object_get(other, "config"), row->theirs);
        AUTO_FREE char *field = xasprintf("config.%s", row->ours);
        AUTO_FREE char *place = request_place(other);
        if (is_literal(ours) && is_literal(theirs) && !json_equal(ours, theirs))
            check_fail_request_as(c, PROBLEM_REQUESTS_DISAGREE, request, field, "must be the same as %s in %s (%s)",
                                  row->theirs, row->type, place);
    }
}

const struct capability_type type_agent_sessions = {
    .type = SANDBOX_TYPE("agent-sessions@1"),
    .config = &headless,
    .combine = combine_headless,
};

const struct capability_type type_agent_interactive_sessions = {
    .type = SANDBOX_TYPE("agent-interactive-sessions@1"),
    .config = &interactive,
    .judge = judge,
};

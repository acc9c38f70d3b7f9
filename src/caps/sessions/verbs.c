#include "caps/sessions/verbs.h"

#include "base/buf.h"
#include "caps/rows.h"
#include "compose/plan.h"

#define HEADLESS SANDBOX_TYPE("agent-sessions@1")
#define INTERACTIVE SANDBOX_TYPE("agent-interactive-sessions@1")

static const struct {
    const char *key, *placeholder;
} verbs[] = {
    [VERB_NEW] = { "newSession" },
    [VERB_PROMPT] = { "prompt", "{{.Prompt}}" },
    [VERB_RESUME] = { "resume", "{{.SessionID}}" },
    [VERB_CONTINUE] = { "continue" },
    [VERB_PICK] = { "sessionPicker" },
};

static json_t *declared(const json_t *plan, const char *type, const char *key)
{
    return json_object_get(json_object_get(plan_capability(plan, type), "config"), key);
}

/* In one pass, so a value that looks like a placeholder stays as it is. */
static char *substitute(const char *word, const char *placeholder, const char *value)
{
    AUTO_BUF struct buf out = { 0 };
    for (const char *at; placeholder && (at = strstr(word, placeholder)); word = at + strlen(placeholder))
        buf_printf(&out, "%.*s%s", (int)(at - word), word, value);
    buf_add_str(&out, word);
    return buf_take(&out);
}

static int unsupported(const json_t *plan, const struct invocation *invocation, struct error *err)
{
    const char *key = verbs[invocation->verb].key;
    bool other_way = declared(plan, invocation->terminal ? HEADLESS : INTERACTIVE, key);
    const char *remedy = invocation->terminal ? "add --headless" : "run it on a terminal, or add --tty";
    return error_refuse(err, "%s is unsupported %s: the workload's %s does not declare it; %s", key,
                        invocation->terminal ? "on a terminal" : "without a terminal",
                        strchr(invocation->terminal ? INTERACTIVE : HEADLESS, '/') + 1,
                        other_way ? remedy : "give the agent's own options after '--'");
}

int verbs_command(const json_t *plan, const struct invocation *invocation, const struct strv *args, struct strv *argv,
                  struct error *err)
{
    bool is_new = invocation->verb == VERB_NEW;
    const json_t *tail = declared(plan, invocation->terminal ? INTERACTIVE : HEADLESS, verbs[invocation->verb].key);
    if (is_new && invocation->terminal && !tail)
        tail = declared(plan, SANDBOX_TYPE("lifecycle@1"), "interactive");
    if (!is_new && !tail)
        return unsupported(plan, invocation, err);

    /* An interactive tail takes the place of Cmd, unless Cmd is all the command that there is. */
    const json_t *image = json_object_get(plan, "image"), *entrypoint = json_object_get(image, "Entrypoint");
    bool has_entrypoint = json_array_size(entrypoint) > 0;
    if (!is_new || has_entrypoint || args->len == 0 || args->items[0][0] == '-') {
        size_t before = argv->len;
        json_to_strv(entrypoint, argv);
        if (!has_entrypoint || !invocation->terminal || !tail)
            json_to_strv(json_object_get(image, "Cmd"), argv);
        if (argv->len == before)
            return error_set(err, -EINVAL, "the workload has no command of its own; give one after '--'");
        JSON_EACH(word, tail)
            strv_add_owned(argv, substitute(json_string_value(word) ?: "", verbs[invocation->verb].placeholder,
                                            invocation->value));
    }
    STRV_EACH(word, args)
        strv_add(argv, word);
    return 0;
}

bool verbs_are_headless(const json_t *plan)
{
    return plan_capability(plan, HEADLESS) && !plan_capability(plan, INTERACTIVE);
}

json_t *verbs_list_command(const json_t *plan)
{
    json_t *list = declared(plan, HEADLESS, "list");
    return json_array_size(list) > 0 ? list : declared(plan, INTERACTIVE, "list");
}

const struct cap_type cap_agent_sessions = {
    .types = { SANDBOX_TYPE("agent-sessions@1"), SANDBOX_TYPE("agent-interactive-sessions@1") },
    .needs_no_start = true,
};

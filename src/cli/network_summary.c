#include "cli/network_summary.h"

#include "base/alloc.h"
#include "cli/network.h"

enum {
    HOSTS_NAMED = 3,
};

struct summary {
    const struct sandbox *sandbox;
    struct policy *policy; /* compiled at the first refusal */
    json_t *seen;
    struct strv named;
    struct buf options; /* those that would open the named hosts */
    bool needs_kit;     /* no option can open it, but a Kit could */
};

static void summary_free(struct summary *summary)
{
    policy_free(&summary->policy);
    json_decref(summary->seen);
    strv_free(&summary->named);
    buf_free(&summary->options);
}

static void note_refusal(json_t *entry, void *context)
{
    struct summary *summary = context;
    struct attempt attempt;
    if (!streq(json_get_str(entry, "decision"), "deny") || !attempt_from_entry(entry, &attempt))
        return;
    AUTO_FREE char *host = host_with_port(attempt.host.name, attempt.port);
    if (json_object_get(summary->seen, host))
        return;
    json_object_set_new(summary->seen, host, json_true());

    AUTO_ERROR struct error ignored = { 0 };
    if (summary->named.len == HOSTS_NAMED ||
        (!summary->policy && network_policy(summary->sandbox, "runtime", &summary->policy, &ignored) < 0))
        return;
    struct verdict verdict = attempt_judge(summary->policy, &attempt);
    AUTO_FREE char *option = attempt_remedy(&attempt, &verdict);
    if (option)
        buf_printf(&summary->options, " %s", option);
    summary->needs_kit |= verdict.reason == POLICY_OUT_OF_BOUNDS;
    strv_add_owned(&summary->named,
                   option ? take_ptr(&host) : xasprintf("%s (%s)", host, json_get_text(entry, "rule")));
}

static char *advise(const struct summary *summary, bool will_be_removed)
{
    const char *name = summary->sandbox->name;
    const char *first = will_be_removed ? "run without --rm, then " : "";
    if (summary->options.len > 0 && json_object_size(summary->seen) <= HOSTS_NAMED)
        return xasprintf("to allow: %skitbox network proxy %s%s", first, name, buf_str(&summary->options));
    if (summary->options.len > 0 || summary->needs_kit)
        return xasprintf("to allow: %skitbox network learn %s", first, name);
    return xasprintf("for details: %skitbox network log %s", first, name);
}

void network_summary_print(const struct sandbox *sandbox, int64_t since, bool will_be_removed)
{
    /* A hint is not worth an error at the end of a run that has its own status. */
    AUTO_ERROR struct error ignored = { 0 };
    AUTO_LOG_READER struct network_log_reader reader = NETWORK_LOG_READER(sandbox_open_dir(sandbox, &ignored));
    reader.since = since;
    CLEANUP(summary_free) struct summary summary = { .sandbox = sandbox, .seen = json_object() };
    if (reader.dir < 0 || network_log_read(&reader, note_refusal, &summary, &ignored) < 0 || summary.named.len == 0)
        return;

    AUTO_FREE char *hosts = strv_join(&summary.named, ", ");
    AUTO_FREE char *advice = advise(&summary, will_be_removed);
    size_t more = json_object_size(summary.seen) - summary.named.len;
    if (more > 0)
        notice("blocked %s and %zu more; %s", hosts, more, advice);
    else
        notice("blocked %s; %s", hosts, advice);
}

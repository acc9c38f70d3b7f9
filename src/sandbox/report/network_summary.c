#include "sandbox/report/network_summary.h"

#include "base/alloc.h"
#include "policy/remedy.h"
#include "store/network_log.h"

enum {
    HOSTS_NAMED = 3,
    OPTIONS_SHOWN = 12,
};

/* Hosts that met the same fate. */
struct group {
    json_t *seen;
    struct strv named;
};

struct summary {
    struct group blocked, failed;
    struct strv host_options;  /* --allow-host, for which a learned Kit can stand in */
    struct strv other_options; /* those that only the user can give */
    bool needs_kit;
};

static void summary_free(struct summary *summary)
{
    json_decref(summary->blocked.seen);
    json_decref(summary->failed.seen);
    strv_free(&summary->blocked.named);
    strv_free(&summary->failed.named);
    strv_free(&summary->host_options);
    strv_free(&summary->other_options);
}

static void note_host(struct group *group, const json_t *entry, const char *why)
{
    AUTO_FREE char *host = host_with_port(json_get_text(entry, "host"), (uint16_t)json_get_int(entry, "port"));
    if (json_object_get(group->seen, host))
        return;
    json_object_set_new(group->seen, host, json_true());
    if (group->named.len < HOSTS_NAMED)
        strv_add_owned(&group->named, why ? xasprintf("%s (%s)", host, why) : take_ptr(&host));
}

/* One more than can be shown is kept, to tell that there were too many. */
static void note_option(struct strv *options, const char *option)
{
    if (options->len <= OPTIONS_SHOWN && !strv_contains(options, option))
        strv_add(options, option);
}

static void note_entry(json_t *entry, void *context)
{
    struct summary *summary = context;
    const char *remedy = json_get_text(entry, "remedy");
    bool opens_host = after_prefix(remedy, REMEDY_ALLOW_HOST " ") != NULL;
    struct host host;
    if (!host_parse(slice_of(json_get_text(entry, "host")), &host))
        return;
    if (streq(json_get_str(entry, "decision"), "deny"))
        note_host(&summary->blocked, entry, opens_host ? NULL : json_get_text(entry, "rule"));
    else if (*remedy)
        note_host(&summary->failed, entry, json_get_str(entry, "reason"));

    if (streq(remedy, REMEDY_KIT))
        summary->needs_kit = true;
    else if (opens_host && !policy_is_host_loopback(&host))
        note_option(&summary->host_options, remedy);
    else if (*remedy)
        note_option(&summary->other_options, remedy);
}

static void describe(const struct group *group, const char *verb, struct buf *line)
{
    if (group->named.len == 0)
        return;
    AUTO_FREE char *hosts = strv_join(&group->named, ", ");
    buf_printf(line, "%s %s", verb, hosts);
    if (json_object_size(group->seen) > group->named.len)
        buf_printf(line, " and %zu more", json_object_size(group->seen) - group->named.len);
    buf_add_str(line, "; ");
}

static void add_options(const struct strv *options, struct buf *out)
{
    for (size_t i = 0; i < MIN(options->len, OPTIONS_SHOWN); i++)
        buf_printf(out, " %s", options->items[i]);
}

static void advise_for_kept(const struct summary *summary, const char *name, struct buf *line)
{
    bool has_many = summary->host_options.len > HOSTS_NAMED;
    AUTO_BUF struct buf options = { 0 };
    if (!has_many)
        add_options(&summary->host_options, &options);
    add_options(&summary->other_options, &options);

    bool should_learn = has_many || summary->needs_kit;
    if (should_learn)
        buf_printf(line, "to answer one by one: kitbox requests %s; ", name);
    if (options.len > 0)
        buf_printf(line, "to allow: kitbox network proxy %s%s", name, buf_str(&options));
    if (should_learn)
        buf_printf(line, "%s: kitbox network learn %s", options.len > 0 ? "; for the rest" : "to allow", name);
    if (options.len == 0 && !should_learn)
        buf_printf(line, "for details: kitbox network log %s", name);
}

static void advise_for_removed(const struct summary *summary, const struct sandbox *sandbox, struct buf *line)
{
    AUTO_BUF struct buf options = { 0 };
    add_options(&summary->host_options, &options);
    add_options(&summary->other_options, &options);

    bool should_learn = summary->needs_kit || summary->host_options.len > OPTIONS_SHOWN;
    if (options.len > 0)
        buf_printf(line, "to allow: run again with%s", buf_str(&options));
    else if (!should_learn)
        buf_add_str(line, "no option allows that");
    if (should_learn)
        buf_printf(line, "%s: add a Kit that does%s", options.len > 0 ? "; to allow the rest" : "to allow",
                   sandbox->settings.ephemeral
                       ? ", which 'kitbox network learn SANDBOX' writes after a run without --rm"
                       : "");
}

void network_summary_report(const struct sandbox *sandbox, int64_t since, bool will_be_removed)
{
    /* A hint is not worth an error at the end of a run that has its own status. */
    AUTO_ERROR struct error ignored = { 0 };
    AUTO_LOG_READER struct network_log_reader reader = NETWORK_LOG_READER(sandbox_open_dir(sandbox, &ignored));
    reader.since = since;
    CLEANUP(summary_free) struct summary summary = { .blocked.seen = json_object(), .failed.seen = json_object() };
    if (reader.dir < 0 || network_log_read(&reader, note_entry, &summary, &ignored) < 0)
        return;

    AUTO_BUF struct buf line = { 0 };
    describe(&summary.blocked, "blocked", &line);
    describe(&summary.failed, "had trouble with", &line);
    if (line.len == 0)
        return;
    if (will_be_removed)
        advise_for_removed(&summary, sandbox, &line);
    else
        advise_for_kept(&summary, sandbox->name, &line);
    notice("%s", buf_str(&line));
}

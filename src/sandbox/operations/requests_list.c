/* Listing the blocked requests. */
#include "base/alloc.h"
#include "base/text.h"
#include "control/control.h"
#include "sandbox/blocked/caution.h"
#include "sandbox/blocked/queue.h"
#include "sandbox/blocked/stored.h"
#include "sandbox/kitbox.h"

static json_t *describe(const struct sandbox *sandbox, const json_t *entry, const struct need *need)
{
    AUTO_FREE char *text = need_text(need), *value = need_rule(need);
    AUTO_FREE char *quoted = text_for_shell(value);
    AUTO_FREE char *rule = xasprintf("--%s %s", need_option(need), quoted);
    AUTO_FREE char *caution = caution_for(need), *credential = caution_about_credential(sandbox, need);
    AUTO_FREE char *note = xasprintf("%s%s%s", caution ?: "", caution && credential ? "; " : "", credential ?: "");
    AUTO_FREE char *first = text_utc(json_get_int(entry, "first")), *last = text_utc(json_get_int(entry, "last"));
    bool is_request = need->kind == NEED_REQUEST;
    return json_pack("{s:s, s:s, s:s, s:i, s:s, s:s, s:I, s:s, s:s, s:s, s:s, s:s, s:b, s:b}", "id",
                     json_get_text(entry, "id"), "sandbox", sandbox->name, "host", need->host.name, "port", need->port,
                     "method", is_request ? need->request.method : "", "path", is_request ? need->request.path : "",
                     "count", json_get_int(entry, "count"), "first", first, "last", last, "request", text, "rule", rule,
                     "note", note, "needsApproval", caution != NULL, "dismissed", json_get_bool(entry, "dismissed"));
}

static int add_requests(const struct sandbox *sandbox, bool with_dismissed, json_t *listing, struct error *err)
{
    AUTO_BLOCKED_QUEUE struct blocked_queue queue = { 0 };
    int r = stored_queue_read(sandbox, &queue, err);
    if (r < 0)
        return r;
    JSON_EACH(entry, queue.entries) {
        struct need need;
        bool is_wanted = queue_awaits_answer(&queue, entry) || (with_dismissed && json_get_bool(entry, "dismissed"));
        if (is_wanted && need_decode(entry, &need))
            json_array_append_new(json_object_get(listing, "requests"), describe(sandbox, entry, &need));
    }
    if (queue.missed > 0)
        json_array_append_new(json_object_get(listing, "missed"),
                              json_pack("{s:s, s:I}", "sandbox", sandbox->name, "count", queue.missed));
    return 0;
}

int kitbox_survey_requests(const struct sandbox *sandbox, bool with_dismissed, json_t **ret, struct error *err)
{
    AUTO_JSON json_t *listing = json_pack("{s:[], s:[]}", "requests", "missed");
    CLEANUP(sandboxes_free) sandboxes all = { 0 };
    int r = sandbox ? add_requests(sandbox, with_dismissed, listing, err) : stored_queue_owners(&all, err);
    if (r < 0)
        return r;
    LIST_EACH(each, &all) {
        r = add_requests(each, with_dismissed, listing, err);
        if (r < 0)
            return r;
    }
    *ret = take_ptr(&listing);
    return 0;
}

static void warn_if_older(const struct sandbox *sandbox)
{
    if (control_predates_jobs(sandbox))
        notice("warning: an older kitbox started sandbox '%s', so its refusals are not listed until it is stopped; see "
               "'kitbox network log %s --decision deny'",
               sandbox->name, sandbox->name);
}

void kitbox_warn_of_missing_queues(const struct sandbox *sandbox)
{
    AUTO_ERROR struct error ignored = { 0 };
    AUTO_STRV struct strv names = { 0 }, ids = { 0 };
    if (sandbox)
        warn_if_older(sandbox);
    else if (sandbox_list_names_and_ids(&names, &ids, &ignored) == 0)
        for (size_t i = 0; i < ids.len; i++)
            warn_if_older(&(struct sandbox){ .id = ids.items[i], .name = names.items[i] });
}

int kitbox_list_requests(const struct sandbox *sandbox, json_t **ret, struct error *err)
{
    AUTO_JSON json_t *listing = NULL;
    int r = kitbox_survey_requests(sandbox, false, &listing, err);
    if (r < 0)
        return r;
    *ret = json_incref(json_object_get(listing, "requests"));
    return 0;
}

/*
 * Input: refusals as the proxy reports them, one a line, as WANTS|HOST|PORT|METHOD|PATH|JUDGED HOST|JUDGED METHOD.
 * An entry reads back the same, its rule lets it through, and a rule for one request lets no other through.
 */
#include "fuzz.h"
#include "sandbox/blocked/notifier.h"
#include "sandbox/blocked/queue.h"

static const char plan[] =
    "{\"network\": {\"runtime\": {"
    "\"allow\": [{\"hosts\": [\"open.test\"]}, {\"hosts\": [\"bound.test\"], \"methods\": [\"GET\"]}],"
    "\"deny\": [{\"hosts\": [\"denied.test\"]}, {\"hosts\": [\"*.test\"], \"paths\": [\"/no/**\"]}]}}}";

static json_t *event_of(struct slice line)
{
    static const char *const keys[] = { "wants", "host", "port", "method", "path", "judgedHost", "judgedMethod" };
    json_t *event = json_object();
    TABLE_EACH(key, keys) {
        AUTO_FREE char *text = take_text(&line, '|');
        if (*text)
            json_object_set_new(event, *key,
                                streq(*key, "port") ? json_integer(strtoll(text, NULL, 10)) : json_string(text));
    }
    return event;
}

static void check_rule(const struct sandbox *sandbox, const struct need *need)
{
    AUTO_FREE char *rule = need_rule(need);
    CHECK(need->kind == NEED_REQUEST || !strpbrk(rule, "*,/ "));
    AUTO_JSON json_t *user = json_pack("{s:[s]}", need_option(need), rule);
    struct sandbox allowed = { .plan = sandbox->plan, .network = user };
    AUTO_NEED_JUDGE struct need_judge judge = { .sandbox = &allowed };
    /* The other kinds arise only for a host that is allowed already. */
    if (need->kind == NEED_REQUEST || need->kind == NEED_HOST || need->kind == NEED_RECORDS)
        CHECK(need_is_met(&judge, need));
    if (need->kind != NEED_REQUEST || strlen(need->request.path) == PATH_MAX_GLOB)
        return;
    struct need other = *need;
    other.request.path[strlen(other.request.path)] = 'x';
    CHECK(!need_is_met(&judge, &other));
}

static void check_stored_form(const struct need *need)
{
    AUTO_JSON json_t *stored = need_encode(need);
    struct need again;
    CHECK(need_decode(stored, &again));
    AUTO_JSON json_t *stored_again = need_encode(&again);
    CHECK(json_equal(stored, stored_again));
    AUTO_FREE char *text = need_text(need);
    for (const char *at = text; *at; at++)
        CHECK(*at >= ' ' && *at < 0x7f);
}

void fuzz(struct slice input)
{
    AUTO_FREE char *plain = notifier_plain_text(input);
    CHECK(!strpbrk(plain, "\a\033\n\\;'\"<>&\x9c"));

    AUTO_JSON json_t *rules = json_loads(plan, 0, NULL), *user = json_object();
    struct sandbox sandbox = { .plan = rules, .network = user };
    AUTO_NEED_JUDGE struct need_judge judge = { .sandbox = &sandbox };
    AUTO_BLOCKED_QUEUE struct blocked_queue queue = { .entries = json_array() };
    AUTO_STRV struct strv ids = { 0 };
    for (struct slice line; slice_take_field(&input, '\n', &line);) {
        AUTO_JSON json_t *event = event_of(line);
        struct need need;
        if (!need_from_event(&judge, event, false, &need))
            continue;
        CHECK(!streq(need.host.name, "denied.test"));
        check_stored_form(&need);
        check_rule(&sandbox, &need);
        queue_add(&queue, &judge, &need, 1, &ids);
    }
    CHECK(!queue_prune(&queue, &judge));
    CHECK(ids.len == json_array_size(queue.entries) && ids.len <= QUEUE_MAX_WAITING);
}

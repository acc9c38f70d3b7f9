/* The host asks a question of its own, made from the canonical name and the type. No other byte of the query leaves. */
#include "proxy/dns_relay.h"

#include "base/alloc.h"
#include "policy/dns_prefix.h"
#include "proxy/dns_records.h"
#include "proxy/events.h"
#include "proxy/lookup.h"

enum {
    LIMIT_LOOKUPS = 128,
    TIMEOUT_LOOKUP_MS = 8000,
};

struct dns_relay {
    struct task task;
    struct task *owner;
    struct dns_query query;
    struct lookup *lookup;
    struct buf reply;
};

static size_t lookup_count;

/* A deny of either the whole name or the host behind its prefix holds. */
static bool judge(const struct host *name, struct verdict *ret, struct refusal *refusal)
{
    struct host base = dns_prefix_remove(name);
    struct verdict of_base;
    bool base_allowed = enforcer_name(&base, &of_base, refusal);
    if (verdict_is_final(&of_base))
        return false;
    if (enforcer_name(name, ret, refusal))
        return true;
    if (verdict_is_final(ret) || !base_allowed || !dns_prefix_is_known(name))
        return false;
    *ret = of_base;
    return true;
}

static void end_lookup(struct dns_relay *relay)
{
    if (relay->lookup)
        lookup_count--;
    lookup_free(take_ptr(&relay->lookup));
    task_clear_timeout(&relay->task);
}

static void finish(struct dns_relay *relay, ns_rcode code, const struct dns_records *records)
{
    dns_reply(&relay->query, code, records, &relay->reply);
    end_lookup(relay);
    task_wake(relay->owner);
}

static void refuse(struct dns_relay *relay, const struct refusal *refusal)
{
    events_log_refusal(&(struct target){ .host = relay->query.host }, NULL, refusal);
    finish(relay, refusal->status == HTTP_FORBIDDEN ? ns_r_refused : ns_r_servfail, NULL);
}

/* Null on success. */
static const char *read_records(const struct dns_query *query, struct slice message, struct dns_records *records)
{
    int r = dns_records_read(query, message, records);
    if (r == -E2BIG)
        return "the answer is over the limit of 32 KiB";
    return r < 0 ? "the answer is not valid" : NULL;
}

static void run(struct task *task)
{
    struct dns_relay *relay = CONTAINER_OF(task, struct dns_relay, task);
    struct lookup_reply found = { .problem = "the resolver does not answer" };
    if (!relay->lookup || (!lookup_records_result(relay->lookup, &found) && !task->timed_out))
        return;

    /* The rules may have changed meanwhile. */
    struct verdict verdict;
    struct refusal refusal;
    if (!judge(&relay->query.host, &verdict, &refusal)) {
        refuse(relay, &refusal);
        return;
    }
    struct dns_records records = { 0 };
    const char *problem = found.message.len > 0 ? read_records(&relay->query, found.message, &records) : found.problem;
    if (problem) {
        refusal_set(&refusal, HTTP_BAD_GATEWAY, "", "the host cannot look up its %s records: %s",
                    dns_records_type_name(relay->query.type), problem);
        refusal_cite(&refusal, &verdict);
        refuse(relay, &refusal);
    } else {
        events_log_allowed(&(struct target){ .host = relay->query.host }, NULL, &verdict);
        finish(relay, found.no_such_name ? ns_r_nxdomain : ns_r_noerror, &records);
    }
    buf_free(&records.wire);
}

struct dns_relay *dns_relay_start(const struct dns_query *query, struct task *owner)
{
    struct dns_relay *relay = xmalloc(sizeof *relay);
    *relay = (struct dns_relay){ .task.run = run, .owner = owner, .query = *query };
    struct verdict verdict;
    struct refusal refusal;
    if (!judge(&query->host, &verdict, &refusal)) {
        refuse(relay, &refusal);
    } else if (lookup_count == LIMIT_LOOKUPS) {
        refusal_set(&refusal, HTTP_UNAVAILABLE, "limit", "the sandbox is over the limit of %d DNS queries at once",
                    LIMIT_LOOKUPS);
        refuse(relay, &refusal);
    } else {
        lookup_count++;
        relay->lookup = lookup_records_start(&query->host, query->type, &relay->task);
        task_set_timeout(&relay->task, TIMEOUT_LOOKUP_MS);
    }
    return relay;
}

struct slice dns_relay_reply(const struct dns_relay *relay)
{
    return buf_slice(&relay->reply);
}

void dns_relay_free(struct dns_relay *relay)
{
    if (!relay)
        return;
    end_lookup(relay);
    task_end(&relay->task);
    buf_free(&relay->reply);
    free(relay);
}

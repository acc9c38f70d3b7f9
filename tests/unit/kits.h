/* Kits for tests, written in YAML's flow style. In their text, ~ stands for "com.docker.sandbox/". */
#pragma once

#include "unit.h"

#include "base/alloc.h"
#include "base/digest.h"
#include "compose/compose.h"
#include "compose/gate.h"
#include "compose/plan.h"

#define MIXIN(fields) "{schemaVersion: '3', kind: mixin, " fields "}"
#define WORKLOAD(fields) "{schemaVersion: '3', kind: workload, " fields "}"
#define ASKS(items) "capabilities: [" items "]"
#define REQUEST(type, config) "{type: ~" type ", config: {" config "}}"
#define OPTIONAL(type, config) "{type: ~" type ", optional: true, config: {" config "}}"
#define GROUP(fields, items) "{group: {" fields ", capabilities: [" items "]}}"
/* A mixin with one request. */
#define ONE(type, config) MIXIN(ASKS(REQUEST(type, config)))
#define KITS(...) ((const char *const[]){ __VA_ARGS__, NULL })

static inline int parse_kit(const char *label, const char *text, enum kit_form form, struct kit *ret, struct error *err)
{
    AUTO_BUF struct buf full = { 0 };
    for (; *text; text++)
        if (*text == '~')
            buf_add_str(&full, SANDBOX_TYPE(""));
        else
            buf_add_char(&full, *text);
    return kit_parse(label, slice_of(buf_str(&full)), form, ret, err);
}

static inline struct member *add_kit(struct members *members, const char *name, const char *text)
{
    struct member *member = members_add(members);
    member->ref = xstrdup(name);
    member->name = xstrdup(name);
    member->origin = xstrdup(name);
    member->digest = digest_of(slice_of(text));
    AUTO_ERROR struct error err = { 0 };
    if (parse_kit(name, text, KIT_AUTHORED, &member->kit, &err) < 0)
        fail_msg("%s", err.message);
    return member;
}

/* The Kits are named a, b, c and so on. Where none is a workload, an empty one named "base" is added. */
static inline int compose_kits(const char *const *texts, const struct composition *how, json_t **ret_plan,
                               struct error *err)
{
    AUTO_MEMBERS struct members members = { 0 };
    bool has_workload = false;
    for (size_t i = 0; texts[i]; i++)
        has_workload |= member_is_workload(add_kit(&members, (char[]){ (char)('a' + i), 0 }, texts[i]));
    if (!has_workload)
        add_kit(&members, "base", WORKLOAD(""));
    return compose_plan(&members, how ?: &(struct composition){ 0 }, ret_plan, err);
}

static inline json_t *plan_of(const char *const *texts, const struct composition *how)
{
    AUTO_ERROR struct error err = { 0 };
    json_t *plan = NULL;
    if (compose_kits(texts, how, &plan, &err) < 0)
        fail_msg("%s", err.message);
    return plan;
}

/* Compares the value at a path such as "kits/0/name" with JSON that is written with ' for ". */
static inline void assert_at(const json_t *value, const char *path, const char *expected)
{
    AUTO_FREE char *steps = xstrdup(path);
    for (char *rest = steps, *step; (step = strsep(&rest, "/"));)
        value = json_is_array(value) ? json_array_get(value, strtoul(step, NULL, 10)) : json_object_get(value, step);
    AUTO_FREE char *source = xstrdup(expected);
    for (char *at = source; (at = strchr(at, '\''));)
        *at = '"';
    AUTO_JSON json_t *wanted = json_loads(source, JSON_DECODE_ANY, NULL);
    if (!json_equal(value ?: json_null(), wanted)) {
        AUTO_FREE char *found = json_dumps(value, JSON_ENCODE_ANY);
        fail_msg("%s is %s, not %s", path, found ?: "absent", expected);
    }
}

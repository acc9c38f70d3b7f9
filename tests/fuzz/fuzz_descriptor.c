/*
 * Input: up to three descriptors and then a value for their args, each ended by a NUL. "~" stands for the prefix
 * of the sandbox's capability types. Kits that are valid are expanded and composed. The same bytes are also read as a lock file.
 */
#include "base/digest.h"
#include "base/text.h"
#include "compose/compose.h"
#include "compose/gate.h"
#include "compose/lock.h"
#include "compose/plan.h"
#include "fuzz.h"
#include "kit/args.h"
#include "kit/report.h"
#include "policy/policy.h"

enum {
    MAX_KITS = 3,
};

static void check_printable(const char *text)
{
    AUTO_FREE char *printable = text_printable_lines(text);
    CHECK(streq(printable, text));
}

static char *with_replaced(const char *text, char old, const char *new)
{
    struct buf out = { 0 };
    for (; *text; text++)
        if (*text == old)
            buf_add_str(&out, new);
        else
            buf_add_char(&out, *text);
    return buf_take(&out);
}

/* A file that was saved on Windows means the same. */
static void check_other_line_ends(const char *text, const struct kit *kit)
{
    AUTO_FREE char *crlf = with_replaced(text, '\n', "\r\n");
    AUTO_FREE char *marked = xasprintf("\xef\xbb\xbf%s", crlf);
    AUTO_KIT struct kit again = { 0 };
    AUTO_ERROR struct error err = { 0 };
    if (!strchr(text, '\r') && slice_skip_bom(slice_of(text)).data == text)
        CHECK(kit_parse("again", slice_of(marked), kit->form, &again, &err) >= 0 &&
              json_equal(again.descriptor, kit->descriptor));
}

static bool parse(const char *text, enum kit_form form, struct kit *ret)
{
    struct error err = { 0 };
    bool valid = succeeded(kit_parse("kit", slice_of(text), form, ret, &err), &err);
    CHECK(valid == (ret->descriptor != NULL));
    AUTO_FREE char *report = report_render(ret, ret->problems);
    check_printable(report);
    if (valid)
        check_other_line_ends(text, ret);
    return valid && succeeded(kit_apply_build_args(ret, NULL, &err), &err);
}

static bool add_kit(struct members *members, const char *name, const char *text, enum kit_form form, const char *value)
{
    struct member *member = members_add(members);
    *member = (struct member){ xstrdup(name), xstrdup(name), xstrdup(name), digest_of(slice_of(text)) };
    if (!parse(text, form, &member->kit))
        return false;
    member->given = json_object();
    JSON_EACH_KEY(arg, declared, member_field(member, "args"))
        if (*value && arg_phase_of(declared) == ARGS_CREATE)
            json_object_set_new(member->given, arg, json_string(value));

    AUTO_JSON json_t *surface = NULL;
    struct error err = { 0 };
    succeeded(compose_asked(member, &surface, &err), &err);
    return true;
}

/* A plan's review must be safe to show, and its own lock must admit it. */
static void check_plan(const json_t *plan)
{
    static const char *const phases[] = { "install", "runtime" };
    AUTO_ERROR struct error err = { 0 };
    TABLE_EACH(phase, phases) {
        AUTO_JSON json_t *rules = policy_rules(plan, *phase, NULL, false);
        AUTO_POLICY struct policy *policy = NULL;
        succeeded(policy_compile(rules, &policy, &err), &err);
    }
    const json_t *surface = json_object_get(plan, "surface");
    AUTO_JSON json_t *changes = gate_compare(NULL, surface, false);
    AUTO_JSON json_t *none = gate_compare(surface, surface, true);
    AUTO_FREE char *review = gate_render(changes, "wider", "other", false);
    CHECK(json_array_size(none) == 0);
    check_printable(review);

    AUTO_FREE char *text = lock_render(plan);
    AUTO_JSON json_t *lock = NULL;
    CHECK(lock_parse(slice_of(text), &lock, &err) >= 0 && lock_check(lock, plan, &err) >= 0);
}

static void compose(struct members *members, const char *value)
{
    AUTO_JSON json_t *env = json_pack("{s:s}", "V", value);
    AUTO_JSON json_t *plan = NULL;
    struct error err = { 0 };
    if (succeeded(compose_plan(members, &(struct composition){ .env = env }, &plan, &err), &err))
        check_plan(plan);
}

/* It has the fields of a plan that a lock is compared with, and its lines need not be any that kitbox writes. */
static void check_lock(struct slice text)
{
    AUTO_JSON json_t *lock = NULL;
    struct error err = { 0 };
    if (!succeeded(lock_parse(text, &lock, &err), &err))
        return;
    succeeded(lock_check(lock, lock, &err), &err);
    const json_t *own = json_object_get(json_array_get(json_object_get(lock, "kits"), 0), "surface");
    AUTO_JSON json_t *changes = gate_compare(own, json_object_get(lock, "surface"), true);
    AUTO_FREE char *review = gate_render(changes, "wider", "other", false);
    check_printable(review);
}

void fuzz(struct slice input)
{
    AUTO_STRV struct strv parts = { 0 };
    AUTO_MEMBERS struct members members = { 0 };
    enum kit_form form = take_choice(&input, 2) ? KIT_PUBLISHED : KIT_AUTHORED;
    check_lock(input);
    while (input.len > 0 && parts.len <= MAX_KITS)
        strv_add_owned(&parts, take_text(&input, '\0'));
    size_t count = parts.len > 1 ? parts.len - 1 : parts.len;
    const char *value = parts.len > 1 && text_is_utf8(slice_of(parts.items[count])) ? parts.items[count] : "";

    bool has_workload = false;
    for (size_t i = 0; i < count; i++) {
        AUTO_FREE char *text = with_replaced(parts.items[i], '~', SANDBOX_TYPE(""));
        if (!add_kit(&members, (char[]){ (char)('a' + i), 0 }, text, form, value))
            return;
        has_workload |= member_is_workload(&members.items[i]);
    }
    if (!has_workload)
        CHECK(add_kit(&members, "base", "{schemaVersion: '3', kind: workload}", KIT_AUTHORED, ""));
    compose(&members, value);
}

/* Allowing and dismissing blocked requests. Every id is checked, and approved where it must be, before any takes effect. */
#include "base/alloc.h"
#include "base/text.h"
#include "base/ui.h"
#include "sandbox/blocked/caution.h"
#include "sandbox/blocked/queue.h"
#include "sandbox/blocked/stored.h"
#include "sandbox/kitbox.h"

struct choice {
    const char *id;
    struct sandbox *sandbox;
    struct need need;
};

struct answering {
    const struct requests_answer *answer;
    sandboxes owners;
    LIST_TYPE(struct choice) choices;
};

static void answering_free(struct answering *answering)
{
    sandboxes_free(&answering->owners);
    free(answering->choices.items);
}

static const struct choice *find_choice(const struct answering *answering, const char *id)
{
    LIST_EACH(choice, &answering->choices)
        if (streq(choice->id, id))
            return choice;
    return NULL;
}

static int choose_in(struct answering *answering, struct sandbox *sandbox, struct error *err)
{
    AUTO_BLOCKED_QUEUE struct blocked_queue queue = { 0 };
    int r = stored_queue_read(sandbox, &queue, err);
    if (r < 0)
        return r;
    STRV_EACH(id, answering->answer->ids) {
        struct choice choice = { .id = id, .sandbox = sandbox };
        if (!need_decode(queue_find(&queue, id), &choice.need))
            continue;
        const struct choice *earlier = find_choice(answering, id);
        if (earlier && earlier->sandbox != sandbox)
            return error_set(err, -EEXIST,
                             "sandboxes '%s' and '%s' both have a request %s; add the rule with 'kitbox network proxy'",
                             earlier->sandbox->name, sandbox->name, id);
        if (!earlier)
            LIST_ADD(&answering->choices, choice);
    }
    return 0;
}

static int choose(struct answering *answering, struct error *err)
{
    int r = stored_queue_owners(&answering->owners, err);
    if (r < 0)
        return r;
    LIST_EACH(sandbox, &answering->owners) {
        r = choose_in(answering, sandbox, err);
        if (r < 0)
            return r;
    }
    STRV_EACH(id, answering->answer->ids)
        if (!find_choice(answering, id))
            return error_set(err, -ENOENT,
                             "there is no request '%s'. The rules may have settled it; 'kitbox requests' lists those "
                             "that wait",
                             id);
    return 0;
}

static int widen_and_check(struct choice *choice, bool whole_host, struct error *err)
{
    if (whole_host && choice->need.kind == NEED_REQUEST)
        choice->need = need_whole_host(&choice->need);
    AUTO_NEED_JUDGE struct need_judge judge = { .sandbox = choice->sandbox };
    if (need_can_be_met(&judge, &choice->need))
        return 0;
    AUTO_FREE char *text = need_text(&choice->need);
    return error_refuse(err,
                        "cannot allow %s: a Kit bounds the host by method and path, or a rule denies it; 'kitbox "
                        "network proxy %s' lists the rules",
                        text, choice->sandbox->name);
}

static int approve(const struct choice *choice, struct error *err)
{
    AUTO_FREE char *caution = caution_for(&choice->need);
    if (!caution)
        return 0;
    AUTO_FREE char *text = need_text(&choice->need);
    notice("allowing %s %s", text, caution);
    AUTO_FREE char *subject = xasprintf("request %s needs", choice->id);
    return ui_approve(subject, err);
}

static void tell_allowed(const struct choice *choice)
{
    AUTO_FREE char *rule = need_rule(&choice->need);
    AUTO_FREE char *quoted = text_for_shell(rule);
    AUTO_FREE char *credential = caution_about_credential(choice->sandbox, &choice->need);
    notice("added --%s %s%s%s; to take it back: kitbox network proxy %s --remove %s", need_option(&choice->need),
           quoted, credential ? ", which " : "", credential ?: "", choice->sandbox->name, quoted);
}

static int allow_in(const struct answering *answering, struct sandbox *sandbox, struct error *err)
{
    CLEANUP(network_edit_free) struct network_edit edit = { 0 };
    LIST_EACH(choice, &answering->choices)
        if (choice->sandbox == sandbox)
            need_add_to_edit(&choice->need, &edit);
    int r = network_edit_stored(&edit, true, sandbox, err);
    if (r < 0)
        return r;
    LIST_EACH(choice, &answering->choices)
        if (choice->sandbox == sandbox)
            tell_allowed(choice);
    return 0;
}

static int dismiss_in(const struct answering *answering, const struct sandbox *sandbox, struct error *err)
{
    AUTO_CLOSE int dir = stored_queue_open_dir(sandbox, err);
    if (dir < 0)
        return dir;
    AUTO_CLOSE int lock = blocked_queue_lock(dir, true, err);
    if (lock < 0)
        return lock;
    AUTO_BLOCKED_QUEUE struct blocked_queue queue = { 0 };
    int r = blocked_queue_load(dir, &queue, err);
    if (r < 0)
        return r;
    LIST_EACH(choice, &answering->choices) {
        json_t *entry = choice->sandbox == sandbox ? queue_find(&queue, choice->id) : NULL;
        if (entry)
            queue_dismiss(&queue, entry, answering->answer->whole_host);
    }
    return blocked_queue_store(dir, &queue, err);
}

static int answer_in(const struct answering *answering, struct sandbox *sandbox, const struct results *answered,
                     struct error *err)
{
    AUTO_STRV struct strv ids = { 0 };
    LIST_EACH(choice, &answering->choices)
        if (choice->sandbox == sandbox)
            strv_add(&ids, choice->id);
    if (ids.len == 0)
        return 0;
    int r = answering->answer->allow ? allow_in(answering, sandbox, err) : dismiss_in(answering, sandbox, err);
    if (r < 0)
        return r;
    STRV_EACH(id, &ids)
        if (answered)
            answered->add(answered->context, id);
    return 0;
}

static int check_allowing(struct answering *answering, struct error *err)
{
    LIST_EACH(choice, &answering->choices) {
        int r = widen_and_check(choice, answering->answer->whole_host, err);
        if (r == 0 && !answering->answer->yes)
            r = approve(choice, err);
        if (r < 0)
            return r;
    }
    return 0;
}

int kitbox_respond_to_requests(const struct requests_answer *answer, const struct results *answered, struct error *err)
{
    CLEANUP(answering_free) struct answering answering = { .answer = answer };
    int r = choose(&answering, err);
    if (r == 0 && answer->allow)
        r = check_allowing(&answering, err);
    if (r < 0)
        return r;
    LIST_EACH(sandbox, &answering.owners) {
        r = answer_in(&answering, sandbox, answered, err);
        if (r < 0)
            return r;
    }
    return 0;
}

int kitbox_answer_requests(const struct strv *ids, bool allow, const struct results *answered, struct error *err)
{
    return kitbox_respond_to_requests(&(struct requests_answer){ .ids = ids, .allow = allow }, answered, err);
}

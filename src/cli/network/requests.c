/* kitbox requests */
#include "base/alloc.h"
#include "cli/commands.h"
#include "cli/network/network.h"
#include "cli/output.h"
#include "cli/table.h"

static int survey(const char *name, bool with_dismissed, json_t **ret, struct error *err)
{
    AUTO_SANDBOX struct sandbox sandbox = { 0 };
    int r = name ? kitbox_find(name, &sandbox, err) : 0;
    if (r < 0)
        return r;
    kitbox_warn_of_missing_queues(name ? &sandbox : NULL);
    return kitbox_survey_requests(name ? &sandbox : NULL, with_dismissed, ret, err);
}

/* The request comes last, because the sandbox chose its length and could push a note out of sight. */
static void print_requests(const json_t *requests)
{
    AUTO_TABLE struct table table = { 0 };
    table_add(&table, "ID", "SANDBOX", "COUNT", "NOTE", "REQUEST");
    JSON_EACH(request, requests) {
        AUTO_FREE char *count = xasprintf("%" JSON_INTEGER_FORMAT, json_get_int(request, "count"));
        const char *note = json_get_text(request, "note");
        AUTO_FREE char *dismissed = xasprintf("dismissed%s%s", *note ? "; " : "", note);
        if (json_get_bool(request, "dismissed"))
            note = dismissed;
        table_add(&table, json_get_text(request, "id"), json_get_text(request, "sandbox"), count, *note ? note : NULL,
                  json_get_text(request, "request"));
    }
    table_print(&table);
}

int requests_print(const char *name, bool with_dismissed, bool as_json, struct error *err)
{
    AUTO_JSON json_t *listing = NULL;
    int r = survey(name, with_dismissed, &listing, err);
    if (r < 0)
        return r;
    if (as_json) {
        output_json(listing);
        return 0;
    }
    print_requests(json_object_get(listing, "requests"));
    JSON_EACH(missed, json_object_get(listing, "missed"))
        notice("%" JSON_INTEGER_FORMAT " more refusals of sandbox '%s' found no room in its queue; answer some, or see "
               "'kitbox network log %s --decision deny'",
               json_get_int(missed, "count"), json_get_text(missed, "sandbox"), json_get_text(missed, "sandbox"));
    return 0;
}

static int refuse_options(const struct args *args, const char *const *names, const char *form, struct error *err)
{
    for (; *names; names++)
        if (args_flag(args, *names))
            return error_set(err, -EINVAL, "--%s does not go with 'kitbox %s'", *names, form);
    return 0;
}

static int list(const struct args *args, struct error *err)
{
    int r = refuse_options(args, WORDS("whole-host", "yes"), "requests [SANDBOX]", err);
    if (r < 0)
        return r;
    if (args->operands.len > 1)
        return error_set(err, -EINVAL, "unexpected operand '%s'; ids go with 'kitbox requests allow' or 'dismiss'",
                         args->operands.items[1]);
    const char *name = args->operands.len > 0 ? args->operands.items[0] : NULL;
    return requests_print(name, args_flag(args, "all"), args_flag(args, "json"), err);
}

static int list_waiting_ids(const struct strv *names, struct strv *ids, struct error *err)
{
    if (names->len > 1)
        return error_set(err, -EINVAL, "with --all, name one sandbox or none");
    AUTO_JSON json_t *listing = NULL;
    int r = survey(names->len > 0 ? names->items[0] : NULL, false, &listing, err);
    if (r < 0)
        return r;
    JSON_EACH(request, json_object_get(listing, "requests"))
        strv_add(ids, json_get_text(request, "id"));
    return 0;
}

static int answer(const struct args *args, bool allow, struct error *err)
{
    /* There is no `allow --all`: it would allow what has joined the queue since the user looked. */
    int r = allow ? refuse_options(args, WORDS("json", "all"), "requests allow", err)
                  : refuse_options(args, WORDS("json"), "requests dismiss", err);
    if (r < 0)
        return r;
    const struct strv given = { .items = args->operands.items + 1, .len = args->operands.len - 1 };
    bool all = args_flag(args, "all");
    if (!all && given.len == 0)
        return error_set(err, -EINVAL, "name the requests by their ids, which 'kitbox requests' lists");
    AUTO_STRV struct strv waiting = { 0 };
    r = all ? list_waiting_ids(&given, &waiting, err) : 0;
    if (r < 0)
        return r;
    struct requests_answer request = {
        .ids = all ? &waiting : &given,
        .allow = allow,
        .whole_host = args_flag(args, "whole-host"),
        .yes = args_flag(args, "yes"),
    };
    return kitbox_respond_to_requests(&request, &output_names, err);
}

static int run(const struct args *args, struct error *err)
{
    const char *verb = args->operands.len > 0 ? args->operands.items[0] : NULL;
    if (streq(verb, "allow") || streq(verb, "dismiss"))
        return answer(args, streq(verb, "allow"), err);
    return list(args, err);
}

const struct command command_requests = {
    .name = "requests",
    .summary = "List the requests that sandboxes were refused, and allow or dismiss them",
    .usage = "[SANDBOX] | allow ID... | dismiss ID...",
    .completion = { .sandboxes = true, .words = WORDS("allow", "dismiss") },
    .details = "'allow' adds a rule for exactly what the list shows, to that sandbox alone, and it holds at once. The\n"
               "refused program must try again. A dismissed request stays refused, and is not listed again.",
    .options =
        (const struct option[]){
            { "json", 0, NULL, "Print JSON" },
            { "all", 'a', NULL, "List the dismissed ones too. With dismiss: all that wait, of one SANDBOX or of all" },
            { "whole-host", 0, NULL, "Answer for every method and path on the request's host and port" },
            { "yes", 'y', NULL, "With allow: do not ask before opening this machine or a private network" },
            { 0 } },
    .max_operands = SIZE_MAX,
    .run = run,
};

/* kitbox network check */
#include <stdio.h>

#include "base/alloc.h"
#include "base/text.h"
#include "cli/network/network.h"
#include "policy/remedy.h"
#include "sandbox/kitbox.h"

static void print_line(const char *label, const char *text)
{
    if (!text)
        return;
    AUTO_FREE char *printable = text_printable(text);
    printf("%s%s\n", label, printable);
}

static void print_text(const char *sandbox, const struct attempt *attempt, const struct network_answer *answer)
{
    const struct verdict *verdict = &answer->verdict;
    AUTO_FREE char *host = host_with_port(attempt->host.name, attempt->port);
    AUTO_FREE char *what =
        attempt->method ? xasprintf("%s %s%s", attempt->method, host, attempt->target) : xstrdup(host);
    print_line(verdict->action == POLICY_DENY ? "deny " : "allow ", what);
    print_line("  rule: ", verdict->rule);
    print_line("  Kit:  ", verdict->kit);
    if (verdict->action == POLICY_BOUNDED && !attempt->method)
        puts("  Only HTTP passes, within the method and path rules. Check a URL to see which.");
    print_line("  ", answer->remark);
    AUTO_FREE char *undoing = remedy_describe_undoing(verdict->reason, verdict->rule, sandbox);
    print_line("  No option overrules this: ", undoing);
    if (streq(answer->remedy, REMEDY_KIT))
        printf("  To allow it, add a Kit that does: kitbox recreate %s --kit REF\n", sandbox);
    else if (answer->remedy)
        printf("  To allow it: kitbox network proxy %s %s\n", sandbox, answer->remedy);
}

static void print_json(const char *sandbox, const struct attempt *attempt, const struct verdict *verdict)
{
    AUTO_JSON json_t *object =
        json_pack("{s:s, s:s, s:s, s:i, s:s, s:s, s:s, s:s, s:b}", "sandbox", sandbox, "decision",
                  verdict->action == POLICY_DENY ? "deny" : "allow", "host", attempt->host.name, "port", attempt->port,
                  "method", attempt->method ?: "", "path", attempt->target ?: "", "rule", verdict->rule, "kit",
                  verdict->kit ?: "", "bounded", verdict->action == POLICY_BOUNDED);
    json_dumpf(object, stdout, JSON_COMPACT);
    putchar('\n');
}

static int run(const struct args *args, struct error *err)
{
    char *const *operands = args->operands.items;
    size_t last = args->operands.len - 1;
    struct network_question question = {
        .sandbox = operands[0],
        .phase = args_value(args, "phase") ?: "runtime",
        .method = last == 2 ? operands[1] : NULL,
        .url = operands[last],
    };
    CLEANUP(network_answer_free) struct network_answer answer = { 0 };
    int r = kitbox_check_network(&question, &answer, err);
    if (r < 0)
        return r;
    if (args_flag(args, "json"))
        print_json(answer.sandbox_name, &answer.attempt, &answer.verdict);
    else
        print_text(answer.sandbox_name, &answer.attempt, &answer);
    return answer.verdict.action == POLICY_DENY ? EXIT_REFUSED : 0;
}

const struct command command_network_check = {
    .name = "check",
    .summary = "Say whether a request or connection would pass, and which rule decides",
    .usage = "SANDBOX [METHOD] URL|HOST:PORT",
    .completion.sandboxes = true,
    .details = "Exits with 0 when it would pass and 2 when it would be refused. METHOD is GET and PORT is 443\n"
               "unless given. An allowed name is looked up, to check its address; nothing is sent to it.",
    .options =
        (const struct option[]){
            { "phase", 0, "install|runtime", "The phase whose rules apply (default runtime)",
              .completion.words = WORDS("install", "runtime") },
            { "json", 0, NULL, "Print the answer as JSON" },
            { 0 },
        },
    .min_operands = 2,
    .max_operands = 3,
    .run = run,
};

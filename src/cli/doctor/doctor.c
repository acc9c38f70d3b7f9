#include "cli/doctor/doctor.h"

#include <stdio.h>

#include "base/alloc.h"
#include "base/text.h"
#include "cli/commands.h"

static const struct {
    const char *name;
    int (*check)(char **ret_finding, struct error *err);
    bool limit_stops_agents; /* a failure always does */
} checks[] = {
    { "kernel", check_kernel },
    { "programs", check_programs },
    { "state", check_state },
    { "users", check_users },
    { "guard", check_guard },
    { "ns", check_ns },
    { "vm", check_vm },
    { "sandbox", check_sandbox },
    { "images", check_images },
    { "kits", check_kits },
    { "builder", check_builder, true },
    { "disk", check_disk, true },
    { "roots", check_roots, true },
};

static void print_row(int result, const char *name, const char *finding)
{
    const char *verdict = result == LIMITED ? "limited" : "ok";
    AUTO_FREE char *text = text_printable(finding);
    printf("%-8s %-9s %s\n", result < 0 ? "FAILED" : verdict, name, text);
    fflush(stdout);
}

static void print_conclusion(const struct strv *obstacles)
{
    if (obstacles->len == 0) {
        print_row(FINE, "agents", "'kitbox run claude .' will get as far as the network");
        return;
    }
    AUTO_FREE char *names = strv_join(obstacles, ", ");
    AUTO_FREE char *finding = xasprintf("before 'kitbox run claude .', mend: %s", names);
    print_row(LIMITED, "agents", finding);
}

static int run(UNUSED const struct args *args, UNUSED struct error *err)
{
    int status = 0;
    AUTO_STRV struct strv obstacles = { 0 };
    TABLE_EACH(row, checks) {
        AUTO_ERROR struct error failure = { 0 };
        AUTO_FREE char *finding = NULL;
        int r = row->check(&finding, &failure);
        print_row(r, row->name, r < 0 ? failure.message : finding);
        if (r < 0)
            status = EXIT_FAILED;
        if (r < 0 || (r == LIMITED && row->limit_stops_agents))
            strv_add(&obstacles, row->name);
    }
    print_conclusion(&obstacles);
    return status;
}

const struct command command_doctor = {
    .name = "doctor",
    .summary = "Check that this host can run sandboxes and build agents, and say how to mend what is missing",
    .run = run,
};

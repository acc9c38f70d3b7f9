#include <signal.h>
#include <stdio.h>
#include <termios.h>

#include "base/alloc.h"
#include "base/fs.h"
#include "cli/commands.h"
#include "cli/table.h"
#include "sandbox/kitbox.h"

/*
 * Reads a line without echo. The terminal's own line editing would cut it at 4095 bytes, and its Ctrl-C would
 * leave echo off, so both are done here.
 */
static int prompt(const char *service, struct buf *typed)
{
    struct termios before, quiet;
    if (tcgetattr(STDIN_FILENO, &before) < 0)
        return negative_errno();
    quiet = before;
    quiet.c_lflag &= ~(tcflag_t)(ECHO | ICANON | ISIG);
    quiet.c_cc[VMIN] = 1;
    if (tcsetattr(STDIN_FILENO, TCSANOW, &quiet) < 0)
        return negative_errno();
    fprintf(stderr, "Secret for %s: ", service);

    int r;
    cc_t key = 0;
    while ((r = read_exact(STDIN_FILENO, &key, 1)) == 0 && key != '\n' && key != '\r' && key != before.c_cc[VEOF] &&
           key != before.c_cc[VINTR]) {
        if (key == before.c_cc[VKILL])
            typed->len = 0;
        else if (key == before.c_cc[VERASE] || key == '\b')
            typed->len -= typed->len > 0;
        else if (typed->len <= SECRET_MAX_BYTES)
            buf_add_char(typed, (char)key);
    }
    /* Flushing keeps the further lines of a paste from reaching the shell. */
    tcsetattr(STDIN_FILENO, TCSAFLUSH, &before);
    fputc('\n', stderr);
    if (key == before.c_cc[VINTR]) {
        raise(SIGINT);
        return -EINTR;
    }
    return r;
}

static int read_key(const char *service, json_t **ret, struct error *err)
{
    AUTO_BUF struct buf text = { .secret = true };
    int r = isatty(STDIN_FILENO) ? prompt(service, &text) : read_all(STDIN_FILENO, 2 * (size_t)SECRET_MAX_BYTES, &text);
    if (r == -EFBIG)
        return error_set(err, r, "the value passes the limit of %d bytes", SECRET_MAX_BYTES);
    return r < 0 ? error_code(err, r, "cannot read the value") : secret_clean_key(buf_slice(&text), ret, err);
}

static int check_set_options(const struct args *args, enum secret_place *ret, struct error *err)
{
    const char *store = args_value(args, "store");
    if (args->operands.len > 1)
        return error_set(err, -EINVAL,
                         "an argument is visible to every user of this machine; "
                         "give the value at the prompt or on standard input");
    if (!!store + !!args_value(args, "command") + args_flag(args, "login") > 1)
        return error_set(err, -EINVAL, "give only one of --store, --command and --login");
    if (args_value(args, "every") && !args_value(args, "command"))
        return error_set(err, -EINVAL, "--every needs --command");
    if (store && !streq(store, "file") && !streq(store, "keyring"))
        return error_set(err, -EINVAL, "--store takes file or keyring");
    *ret = !store ? SECRET_ANYWHERE : streq(store, "file") ? SECRET_IN_FILE : SECRET_IN_KEYRING;
    return 0;
}

static int run_set(const struct args *args, struct error *err)
{
    struct secret_request request = {
        .service = args->operands.items[0],
        .sandbox = args_value(args, "sandbox"),
        .login = args_flag(args, "login"),
        .command = args_value(args, "command"),
        .every = args_value(args, "every"),
        .read_value = read_key,
    };
    int r = check_set_options(args, &request.place, err);
    return r < 0 ? r : kitbox_set_secret(&request, err);
}

static int run_rm(const struct args *args, struct error *err)
{
    return kitbox_remove_secret(args->operands.items[0], args_value(args, "sandbox"), args_flag(args, "login"), err);
}

static int run_share(const struct args *args, struct error *err)
{
    return kitbox_share_login(args->operands.items[0], args_value(args, "sandbox"), err);
}

static int run_ls(const struct args *args, struct error *err)
{
    AUTO_JSON json_t *entries = NULL;
    int r = kitbox_list_secrets(&entries, err);
    if (r < 0)
        return r;
    AUTO_TABLE struct table table = { 0 };
    table_add(&table, "SERVICE", "SANDBOX", "KIND", "SOURCE", "UPDATED");
    JSON_EACH(entry, entries) {
        table_add(&table, json_get_str(entry, "service"), json_get_str(entry, "sandbox") ?: "(all)",
                  json_get_str(entry, "kind"), json_get_str(entry, "source"), json_get_str(entry, "updated"));
    }
    if (args_flag(args, "json")) {
        AUTO_FREE char *text = json_canonical(entries);
        printf("{\"secrets\":%s}\n", text);
    } else {
        table_print(&table);
    }
    return 0;
}

static const struct command set = {
    .name = "set",
    .summary = "Store the secret for a service",
    .usage = "SERVICE",
    .details = "The value is read from a prompt or from standard input. Running sandboxes use it at once.",
    .options =
        (const struct option[]){
            { "sandbox", 0, "NAME", "For this sandbox only, in place of the global secret" },
            { "command", 0, "CMD", "Run this on the host for the value, such as 'gh auth token'" },
            { "every", 0, "SECONDS", "How long the command's value is kept (default 60)" },
            { "login", 0, NULL, "Take the next OAuth login made inside a sandbox, for all or for --sandbox" },
            { "store", 0, "file|keyring", "Where to keep the value (default: the keyring, if there is one)",
              .completion.words = WORDS("file", "keyring") },
            { 0 },
        },
    .min_operands = 1,
    .max_operands = SIZE_MAX, /* so that a value given here is refused without being repeated */
    .run = run_set,
};

static const struct command share = {
    .name = "share",
    .summary = "Give all sandboxes the OAuth login that was made in one",
    .usage = "SERVICE",
    .details = "It then serves every sandbox that is granted the service, and outlives the one that made it.",
    .options = (const struct option[]){ { "sandbox", 0, "NAME", "The sandbox that has logged in" }, { 0 } },
    .min_operands = 1,
    .max_operands = 1,
    .run = run_share,
};

static const struct command ls = {
    .name = "ls",
    .alias = "list",
    .summary = "List secrets, without their values",
    .options = (const struct option[]){ { "json", 0, NULL, "Print JSON" }, { 0 } },
    .run = run_ls,
};

static const struct command rm = {
    .name = "rm",
    .summary = "Remove the key and the login for a service",
    .usage = "SERVICE",
    .options =
        (const struct option[]){
            { "sandbox", 0, "NAME", "Remove this sandbox's, and not the global ones" },
            { "login", 0, NULL, "Remove only the login" },
            { 0 },
        },
    .min_operands = 1,
    .max_operands = 1,
    .run = run_rm,
};

const struct command command_secret = {
    .name = "secret",
    .summary = "Manage the secrets that stay on the host",
    .subcommands = (const struct command *const[]){ &set, &share, &ls, &rm, NULL },
};

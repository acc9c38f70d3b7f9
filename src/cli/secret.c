#include <signal.h>
#include <stdio.h>
#include <termios.h>
#include <time.h>

#include "base/alloc.h"
#include "base/fs.h"
#include "base/spelling.h"
#include "base/text.h"
#include "cli/commands.h"
#include "cli/secret_spelling.h"
#include "cli/table.h"
#include "credential/masker.h"
#include "sandbox/names.h"
#include "secret/announce.h"
#include "secret/logins.h"
#include "secret/secrets.h"

enum {
    DEFAULT_EVERY_SECONDS = 60,
    MAX_EVERY_SECONDS = 7 * 24 * 3600,
};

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

/* The command is tried once, so that a mistake shows now and not in the middle of a job. */
static int describe_command(const struct args *args, json_t *record, struct error *err)
{
    const char *command = args_value(args, "command"), *every = args_value(args, "every");
    uint64_t seconds = DEFAULT_EVERY_SECONDS;
    if (every && (!slice_to_uint(slice_of(every), MAX_EVERY_SECONDS, &seconds) || seconds == 0))
        return error_set(err, -EINVAL, "--every takes seconds, from 1 to the limit of %d", MAX_EVERY_SECONDS);
    if (!text_is_utf8(slice_of(command)))
        return error_set(err, -EINVAL, "the command is not UTF-8");
    AUTO_JSON json_t *value = NULL;
    int r = secret_run_command(command, true, &value, err);
    if (r < 0)
        return r;
    return json_object_update_new(
        record, json_pack("{s:s, s:s, s:I}", "source", "command", "command", command, "every", (json_int_t)seconds));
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

/* Secrets are filed under a sandbox's name, also when it is given by its id or is yet to be created. */
static int resolve_scope(const struct args *args, struct secret_name *name, struct sandbox *sandbox, struct error *err)
{
    name->sandbox = args_value(args, "sandbox");
    int r = secret_check_name(*name, err);
    if (r < 0 || !name->sandbox)
        return r;
    r = sandbox_load(name->sandbox, sandbox, err);
    if (r < 0 && r != -ENOENT)
        return r;
    error_clear(err);
    name->sandbox = sandbox->name ?: name->sandbox;
    return 0;
}

static void report_stored(const json_t *record, const struct sandbox *sandbox)
{
    static const struct {
        const char *source, *text;
    } outcomes[] = {
        { "file", "is stored in a private file" },
        { "keyring", "is stored in the keyring" },
        { "command", "will come from the command" },
        { "none", "will come from the next login" },
    };
    struct secret_name name = secret_name_of(record);
    AUTO_ERROR struct error ignored = { 0 };
    AUTO_STRV struct strv sandboxes = { 0 };
    if (name.sandbox && !sandbox->name)
        sandbox_list_names(&sandboxes, &ignored);
    AUTO_FREE char *hint = spelling_hint(name.sandbox ?: "", &sandboxes, "");
    TABLE_EACH(outcome, outcomes)
        if (streq(outcome->source, json_get_str(record, "source")))
            notice("the secret for %s %s, for %s%s%s", name.service, outcome->text,
                   name.sandbox ?: "every sandbox that is granted it",
                   name.sandbox && !sandbox->name ? " (there is no such sandbox yet)" : "", hint);
}

static int run_set(const struct args *args, struct error *err)
{
    bool login = args_flag(args, "login");
    struct secret_name name = { args->operands.items[0], login ? SECRET_LOGIN : SECRET_KEY, NULL };
    AUTO_SANDBOX struct sandbox sandbox = { 0 };
    enum secret_place place = SECRET_ANYWHERE;
    int r = check_set_options(args, &place, err);
    if (r == 0)
        r = resolve_scope(args, &name, &sandbox, err);
    if (r < 0)
        return r;

    AUTO_JSON json_t *record = json_pack("{s:s}", "source", "none"), *value = NULL;
    if (login)
        json_object_set_new(record, "invited", json_true());
    if (args_value(args, "command"))
        r = describe_command(args, record, err);
    else if (!login)
        r = read_key(name.service, &value, err);
    if (r < 0)
        return error_wrap(err, r, "nothing was stored for %s", name.service);

    r = name.sandbox && !sandbox.name ? names_reserve(name.sandbox, err) : 0;
    AUTO_CLOSE int lock = r < 0 ? r : secret_lock(name, err);
    r = lock < 0 ? lock : secret_save(name, record, value, place, err);
    if (r < 0)
        return r;
    close_fd(&lock);
    report_stored(record, &sandbox);
    secret_point_out_slip(name.service);
    if (value && json_string_length(value) < MASK_SHORTEST_WORD)
        notice("with fewer than %d characters it is too short to be masked, should its host repeat it in an answer",
               MASK_SHORTEST_WORD);
    return secret_announce(name, err);
}

/* The service is not repeated: it may be the secret, typed in the wrong place. */
static int no_such_secret(struct secret_name name, struct error *err)
{
    AUTO_JSON json_t *entries = NULL;
    AUTO_STRV struct strv services = { 0 };
    secret_list(&entries, err);
    JSON_EACH(entry, entries)
        if (streq(json_get_text(entry, "sandbox"), name.sandbox ?: "") &&
            !streq(json_get_str(entry, "service"), name.service))
            strv_add(&services, json_get_text(entry, "service"));
    AUTO_FREE char *hint = spelling_hint(name.service, &services, "; see `kitbox secret ls`");
    return error_set(err, -ENOENT, "there is no such secret for %s%s", name.sandbox ?: "all sandboxes", hint);
}

static int run_rm(const struct args *args, struct error *err)
{
    struct secret_name name = { args->operands.items[0], SECRET_LOGIN, NULL };
    AUTO_SANDBOX struct sandbox sandbox = { 0 };
    int r = resolve_scope(args, &name, &sandbox, err);
    int logins = r < 0 ? r : secret_remove(name, err);
    if (logins < 0)
        return logins;
    name.kind = SECRET_KEY;
    int keys = args_flag(args, "login") ? 0 : secret_remove(name, err);
    if (keys < 0)
        return keys;

    AUTO_STRV struct strv owners = { 0 };
    r = name.sandbox ? 0 : login_owners(name.service, &owners, err);
    if (r < 0)
        return r;
    AUTO_FREE char *listed = strv_join(&owners, ", ");
    if (logins + keys == 0 && owners.len > 0)
        return error_set(err, -ENOENT, "there is a login for %s only in %s; name the sandbox with --sandbox",
                         name.service, listed);
    STRV_EACH(owner, &owners)
        notice("sandbox %s keeps its own login; to remove it: kitbox secret rm %s --login --sandbox %s", owner,
               name.service, owner);
    if (logins + keys == 0)
        return no_such_secret(name, err);
    return secret_announce(name, err);
}

/* Without --sandbox, the sandboxes that could be meant are named, but none is chosen: any of them can make a login. */
static int ask_for_owner(const char *service, struct error *err)
{
    AUTO_STRV struct strv owners = { 0 };
    int r = login_owners(service, &owners, err);
    if (r < 0)
        return r;
    if (owners.len == 0)
        return error_set(err, -ENOENT, "no sandbox has a login of its own for %s; see `kitbox secret ls`", service);
    AUTO_FREE char *listed = strv_join(&owners, ", ");
    return error_set(err, -EINVAL, "say with --sandbox whose login to share: %s", listed);
}

static int run_share(const struct args *args, struct error *err)
{
    struct secret_name name = { args->operands.items[0], SECRET_LOGIN, NULL };
    AUTO_SANDBOX struct sandbox sandbox = { 0 };
    int r = resolve_scope(args, &name, &sandbox, err);
    if (r == 0)
        r = name.sandbox ? login_share(name, err) : ask_for_owner(name.service, err);
    if (r < 0)
        return r;
    notice("the login for %s now serves every sandbox that is granted it", name.service);
    name.sandbox = NULL;
    return secret_announce(name, err);
}

/* Neither a value nor a command, which may quote one, is ever shown. */
static void describe(json_t *entry)
{
    AUTO_ERROR struct error err = { 0 };
    AUTO_JSON json_t *record = NULL;
    if (secret_load(secret_name_of(entry), &record, &err) < 0)
        error_print(&err);
    AUTO_FREE char *when = record ? text_utc(json_get_int(record, "updated") / 1000) : NULL;
    json_object_update_missing_new(entry, json_pack("{s:n, s:s, s:s?}", "sandbox", "source",
                                                    json_get_str(record, "source") ?: "unreadable", "updated", when));
}

static int run_ls(const struct args *args, struct error *err)
{
    AUTO_JSON json_t *entries = NULL;
    int r = secret_list(&entries, err);
    if (r < 0)
        return r;
    AUTO_TABLE struct table table = { 0 };
    table_add(&table, "SERVICE", "SANDBOX", "KIND", "SOURCE", "UPDATED");
    JSON_EACH(entry, entries) {
        describe(entry);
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
        (const struct cli_option[]){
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
    .options = (const struct cli_option[]){ { "sandbox", 0, "NAME", "The sandbox that has logged in" }, { 0 } },
    .min_operands = 1,
    .max_operands = 1,
    .run = run_share,
};

static const struct command ls = {
    .name = "ls",
    .alias = "list",
    .summary = "List secrets, without their values",
    .options = (const struct cli_option[]){ { "json", 0, NULL, "Print JSON" }, { 0 } },
    .run = run_ls,
};

static const struct command rm = {
    .name = "rm",
    .summary = "Remove the key and the login for a service",
    .usage = "SERVICE",
    .options =
        (const struct cli_option[]){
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

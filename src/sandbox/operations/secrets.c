/* Storing, sharing and removing the secrets that stay on the host. */
#include "base/spelling.h"
#include "base/text.h"
#include "credential/masker.h"
#include "sandbox/kitbox.h"
#include "sandbox/names.h"
#include "sandbox/operations/secret_spelling.h"
#include "secret/announce.h"
#include "secret/logins.h"

enum {
    DEFAULT_EVERY_SECONDS = 60,
    MAX_EVERY_SECONDS = 7 * 24 * 3600,
};

/* The command is tried once, so that a mistake shows now and not in the middle of a job. */
static int describe_command(const struct secret_request *request, json_t *record, struct error *err)
{
    const char *command = request->command, *every = request->every;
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

/* Secrets are filed under a sandbox's name, also when it is given by its id or is yet to be created. */
static int resolve_scope(struct secret_name *name, struct sandbox *sandbox, struct error *err)
{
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

static int save_locked(struct secret_name name, json_t *record, json_t *value, enum secret_place place,
                       struct error *err)
{
    AUTO_CLOSE int lock = secret_lock(name, err);
    return lock < 0 ? lock : secret_save(name, record, value, place, err);
}

int kitbox_set_secret(const struct secret_request *request, struct error *err)
{
    struct secret_name name = { request->service, request->login ? SECRET_LOGIN : SECRET_KEY, request->sandbox };
    AUTO_SANDBOX struct sandbox sandbox = { 0 };
    int r = resolve_scope(&name, &sandbox, err);
    if (r < 0)
        return r;

    AUTO_JSON json_t *record = json_pack("{s:s}", "source", "none"), *value = NULL;
    if (request->login)
        json_object_set_new(record, "invited", json_true());
    else if (request->command)
        r = describe_command(request, record, err);
    else
        r = request->read_value(name.service, &value, err);
    if (r < 0)
        return error_wrap(err, r, "nothing was stored for %s", name.service);

    r = name.sandbox && !sandbox.name ? names_reserve(name.sandbox, err) : 0;
    if (r < 0)
        return r;
    r = save_locked(name, record, value, request->place, err);
    if (r < 0)
        return r;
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

int kitbox_remove_secret(const char *service, const char *sandbox_name, bool only_login, struct error *err)
{
    struct secret_name name = { service, SECRET_LOGIN, sandbox_name };
    AUTO_SANDBOX struct sandbox sandbox = { 0 };
    int r = resolve_scope(&name, &sandbox, err);
    if (r < 0)
        return r;
    int logins = secret_remove(name, err);
    if (logins < 0)
        return logins;
    name.kind = SECRET_KEY;
    int keys = only_login ? 0 : secret_remove(name, err);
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

int kitbox_share_login(const char *service, const char *sandbox_name, struct error *err)
{
    struct secret_name name = { service, SECRET_LOGIN, sandbox_name };
    AUTO_SANDBOX struct sandbox sandbox = { 0 };
    int r = resolve_scope(&name, &sandbox, err);
    if (r < 0)
        return r;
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

int kitbox_list_secrets(json_t **ret, struct error *err)
{
    int r = secret_list(ret, err);
    if (r < 0)
        return r;
    JSON_EACH(entry, *ret)
        describe(entry);
    return 0;
}

/* The options that choose and narrow a sandbox's SSH agent. */
#include <time.h>

#include "base/alloc.h"
#include "base/base64.h"
#include "base/fs.h"
#include "base/text.h"
#include "caps/ssh_agent/fingerprint.h"
#include "caps/ssh_agent/request.h"
#include "caps/ssh_agent/ssh_agent.h"
#include "compose/plan.h"

#define TYPE SANDBOX_TYPE("ssh-agent@1")

enum {
    KEY_FILE_LIMIT = 64 << 10,
    HASH_BYTES = 32,
};

static int add_key(const char *given, struct strv *fingerprints, struct error *err)
{
    AUTO_BUF struct buf text = { .secret = true }, decoded = { 0 };
    const char *hash = after_prefix(given, "SHA256:");
    if (hash && (!base64_decode(slice_of(hash), &decoded) || decoded.len != HASH_BYTES))
        return error_set(err, -EINVAL, "'%s' is not a whole fingerprint; 'ssh-add -l' lists them", given);
    if (hash) {
        strv_add_owned(fingerprints, xstrndup(given, strcspn(given, "= \r\n")));
        return 0;
    }
    int r = read_file_at(AT_FDCWD, given, KEY_FILE_LIMIT, &text);
    if (r < 0)
        return error_code(err, r, "cannot read the public key %s", given);
    struct slice line = slice_trim(slice_skip_bom(buf_slice(&text))), type, encoded, inner_type;
    bool sound = !memchr(line.data, '\n', line.len) && slice_take_field(&line, ' ', &type) &&
                 slice_take_field(&line, ' ', &encoded) && base64_decode(encoded, &decoded);
    struct slice key = buf_slice(&decoded);
    if (!sound || !ssh_take_string(&key, &inner_type) || !slice_equal(type, inner_type))
        return error_set(err, -EINVAL, "%s is not one public key; give the key's .pub file", given);
    strv_add_owned(fingerprints, ssh_fingerprint(buf_slice(&decoded)));
    return 0;
}

static int set_expiry(const struct option_use *use, struct settings *settings, struct error *err)
{
    const char *duration = use->value;
    static const struct {
        const char *suffix;
        json_int_t seconds;
    } units[] = { { "s", 1 }, { "m", 60 }, { "h", 3600 }, { "d", 86400 } };
    size_t digits = strspn(duration, "0123456789");
    uint64_t count;
    TABLE_EACH(unit, units)
        if (streq(duration + digits, unit->suffix) &&
            slice_to_uint((struct slice){ duration, digits }, UINT32_MAX, &count)) {
            settings->ssh.until = (struct optional_number){ true, time(NULL) + (int64_t)count * unit->seconds };
            return 0;
        }
    return error_set(err, -EINVAL, "--ssh-for is a duration such as 90s, 30m, 8h or 7d, not '%s'", duration);
}

/* Links stay unresolved: people keep one that follows their current agent. */
static int set_socket(const char *given, struct settings *settings, struct error *err)
{
    AUTO_FREE char *cwd = given[0] == '/' || streq(given, "none") ? NULL : getcwd(NULL, 0);
    text_replace(&settings->ssh.agent, cwd ? xasprintf("%s/%s", cwd, given) : xstrdup(given));
    if (!text_is_utf8(slice_of(settings->ssh.agent)) || !*given)
        return error_set(err, -EINVAL, "--ssh-agent is 'none' or a socket's path in UTF-8, not '%s'", given);
    return 0;
}

static int set_known_hosts(const struct option_use *use, struct settings *settings, struct error *err)
{
    const char *given = use->value;
    AUTO_FREE char *path = realpath(given, NULL);
    if (!path)
        return error_errno(err, "cannot use --ssh-known-hosts %s", given);
    if (!text_is_utf8(slice_of(path)))
        return error_set(err, -EINVAL, "the path %s is not UTF-8; rename it", path);
    text_replace(&settings->ssh.known_hosts, take_ptr(&path));
    return 0;
}

/* The present agent is noted in any case, for a later start that has none. */
static int choose_agent(const struct option_use *use, struct settings *settings, struct error *err)
{
    const char *present = ssh_agent_socket(settings);
    if (present && text_is_utf8(slice_of(present)))
        text_replace(&settings->ssh.agent_at_create, xstrdup(present));
    return use->value ? set_socket(use->value, settings, err) : 0;
}

static int add_keys(const struct option_use *use, struct settings *settings, struct error *err)
{
    STRV_EACH(key, &use->values) {
        int r = add_key(key, &settings->ssh.keys, err);
        if (r < 0)
            return r;
    }
    strv_sort_unique(&settings->ssh.keys);
    return 0;
}

static int set_confirm(UNUSED const struct option_use *use, struct settings *settings, UNUSED struct error *err)
{
    settings->ssh.confirm = true;
    return 0;
}

static int check_asked_for(const struct option_use *use, const struct sandbox *draft, struct error *err)
{
    return option_is_asked_for(draft->plan, TYPE) ? 0 : option_refuse_unasked(use->name, TYPE, err);
}

/* "none" is a limit, which holds with any Kits. */
static int check_agent(const struct option_use *use, const struct sandbox *draft, struct error *err)
{
    return streq(use->value, "none") ? 0 : check_asked_for(use, draft, err);
}

static void warn_of_known_hosts(UNUSED const struct option_use *use, const struct sandbox *draft)
{
    JSON_EACH(request, json_object_get(draft->plan, "capabilities"))
        if (json_object_get(json_object_get(request, "config"), "authenticate"))
            return;
    if (plan_capability(draft->plan, TYPE))
        notice("warning: --ssh-known-hosts bounds nothing, because no Kit names the servers that it logs in to");
}

static bool has_same_agent(UNUSED const struct option_use *use, const struct settings *given,
                           const struct sandbox *existing)
{
    const char *asked = ssh_agent_socket(given), *stored = ssh_agent_socket(&existing->settings);
    bool is_granted = plan_capability(existing->plan, TYPE);
    if (!asked && !is_granted)
        return true;
    if (asked && stored && is_granted)
        return option_same_path(asked, stored);
    return option_same_text(given->ssh.agent, existing->settings.ssh.agent);
}

static bool has_same_keys(UNUSED const struct option_use *use, const struct settings *given,
                          const struct sandbox *existing)
{
    return option_same_items(&given->ssh.keys, &existing->settings.ssh.keys);
}

static bool has_same_known_hosts(UNUSED const struct option_use *use, const struct settings *given,
                                 const struct sandbox *existing)
{
    return option_same_text(given->ssh.known_hosts, existing->settings.ssh.known_hosts);
}

static bool confirms(UNUSED const struct option_use *use, UNUSED const struct settings *given,
                     const struct sandbox *existing)
{
    return existing->settings.ssh.confirm;
}

static bool asks_for_agent(UNUSED const struct option_use *use, UNUSED const struct settings *given,
                           const struct sandbox *existing)
{
    return option_is_asked_for(existing->plan, TYPE);
}

/* It is kept even while no Kit asks for an agent, since one may later. */
static void keep_none(const struct settings *given, struct settings *settings)
{
    if (streq(given->ssh.agent, "none"))
        text_replace(&settings->ssh.agent, xstrdup("none"));
}

static void keep_expiry(const struct settings *given, struct settings *settings)
{
    if (given->ssh.until.is_set)
        settings->ssh.until = given->ssh.until;
}

const struct option ssh_agent_options[] = {
    { "ssh-agent", 0, "SOCKET", "The agent for Kits that ask for one, instead of SSH_AUTH_SOCK; or none",
      .is_path = true, .operations = FOR_NEW, .apply = choose_agent, .applies_always = true,
      .check_effect = check_agent, .reuse = REUSE_MUST_AGREE, .agrees = has_same_agent, .keep = keep_none },
    { "ssh-key", 0, "KEY", "Offer only this key, by SHA256: fingerprint or .pub file; repeatable", .is_path = true,
      .operations = FOR_NEW, .apply = add_keys, .check_effect = check_asked_for, .reuse = REUSE_MUST_AGREE,
      .agrees = has_same_keys },
    { "ssh-known-hosts", 0, "FILE", "Match the servers that Kits may log in to against this file alone",
      .is_path = true, .operations = FOR_NEW, .apply = set_known_hosts, .check_effect = check_asked_for,
      .warn = warn_of_known_hosts, .reuse = REUSE_MUST_AGREE, .agrees = has_same_known_hosts },
    { "ssh-confirm", 0, NULL, "Ask through ssh-askpass before each signature", .operations = FOR_NEW,
      .apply = set_confirm, .check_effect = check_asked_for, .reuse = REUSE_MUST_AGREE, .agrees = confirms },
    { "ssh-for", 0, "DURATION", "End access to the agent after this long, as in 90s, 30m, 8h or 7d",
      .operations = FOR_NEW, .apply = set_expiry, .check_effect = check_asked_for, .reuse = REUSE_APPLIED,
      .agrees = asks_for_agent, .keep = keep_expiry },
    { 0 },
};

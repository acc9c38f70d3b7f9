#include "cli/ssh.h"

#include <time.h>

#include "base/alloc.h"
#include "base/base64.h"
#include "base/fs.h"
#include "base/text.h"
#include "caps/ssh_agent/fingerprint.h"
#include "caps/ssh_agent/request.h"
#include "caps/ssh_agent/ssh_agent.h"

enum {
    KEY_FILE_LIMIT = 64 << 10,
    HASH_BYTES = 32,
};

const struct cli_option ssh_options[] = {
    { "ssh-agent", 0, "SOCKET", "The agent for Kits that ask for one, instead of SSH_AUTH_SOCK; or none",
      .is_path = true },
    { "ssh-key", 0, "KEY", "Offer only this key, by SHA256: fingerprint or .pub file; repeatable", .is_path = true },
    { "ssh-known-hosts", 0, "FILE", "Match the servers that Kits may log in to against this file alone",
      .is_path = true },
    { "ssh-confirm", 0, NULL, "Ask through ssh-askpass before each signature" },
    { "ssh-for", 0, "DURATION", "End access to the agent after this long, as in 90s, 30m, 8h or 7d" },
    { 0 },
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

static int set_expiry(const char *duration, struct settings *settings, struct error *err)
{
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

static int set_known_hosts(const char *given, struct settings *settings, struct error *err)
{
    AUTO_FREE char *path = realpath(given, NULL);
    if (!path)
        return error_errno(err, "cannot use --ssh-known-hosts %s", given);
    if (!text_is_utf8(slice_of(path)))
        return error_set(err, -EINVAL, "the path %s is not UTF-8; rename it", path);
    text_replace(&settings->ssh.known_hosts, take_ptr(&path));
    return 0;
}

int ssh_from_args(const struct args *args, struct settings *settings, struct error *err)
{
    const char *present = ssh_agent_socket(settings);
    if (present && text_is_utf8(slice_of(present)))
        text_replace(&settings->ssh.agent_at_create, xstrdup(present));
    int r = args_flag(args, "ssh-agent") ? set_socket(args_value(args, "ssh-agent"), settings, err) : 0;
    if (r >= 0 && args_flag(args, "ssh-for"))
        r = set_expiry(args_value(args, "ssh-for"), settings, err);
    if (r >= 0 && args_flag(args, "ssh-known-hosts"))
        r = set_known_hosts(args_value(args, "ssh-known-hosts"), settings, err);
    if (args_flag(args, "ssh-confirm"))
        settings->ssh.confirm = true;

    AUTO_STRV struct strv given = { 0 };
    args_values(args, "ssh-key", &given);
    for (size_t i = 0; r >= 0 && i < given.len; i++)
        r = add_key(given.items[i], &settings->ssh.keys, err);
    strv_sort_unique(&settings->ssh.keys);
    return r;
}

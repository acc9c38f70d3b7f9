#include "secret/secrets.h"

#include <stdio.h>

#include "base/alloc.h"
#include "base/clock.h"
#include "base/digest.h"
#include "base/dirs.h"
#include "base/fs.h"
#include "base/process.h"
#include "base/text.h"
#include "secret/keyring.h"
#include "store/paths.h"

#define LOWER_AND_DIGITS "abcdefghijklmnopqrstuvwxyz0123456789"

enum {
    MAX_NAME = 100,
    MAX_RECORD_BYTES = 1 << 20,
};

struct secret_name secret_name_of(const json_t *record)
{
    return (struct secret_name){ json_get_text(record, "service"), json_get_text(record, "kind"),
                                 json_get_str(record, "sandbox") };
}

static bool is_made_of(const char *text, const char *allowed)
{
    return *text && *text != '-' && !text[strspn(text, allowed)];
}

int secret_check_name(struct secret_name name, struct error *err)
{
    if (strlen(name.service) > MAX_NAME || strlen(name.sandbox ?: "") > MAX_NAME)
        return error_set(err, -EINVAL, "a service or sandbox name passes the limit of %d bytes", MAX_NAME);
    /* The text is not repeated: it may be the secret, typed in the wrong place. */
    if (!is_made_of(name.service, LOWER_AND_DIGITS "-"))
        return error_set(err, -EINVAL, "a service is named with lower-case letters, digits and dashes, such as github");
    if (name.sandbox && !is_made_of(name.sandbox, LOWER_AND_DIGITS "ABCDEFGHIJKLMNOPQRSTUVWXYZ_.+-"))
        return error_set(err, -EINVAL, "\"%s\" is not the name of a sandbox", name.sandbox);
    return 0;
}

/* SERVICE@SANDBOX.KIND, or SERVICE.KIND. */
static char *file_name(struct secret_name name)
{
    return xasprintf("%s%s%s.%s", name.service, name.sandbox ? "@" : "", name.sandbox ?: "", name.kind);
}

static char *file_path(struct secret_name name)
{
    AUTO_FREE char *folder = dir_path(DIR_CONFIG);
    AUTO_FREE char *file = file_name(name);
    return xasprintf("%s/" SECRET_FOLDER "/%s", folder, file);
}

static json_t *name_to_json(struct secret_name name)
{
    return json_pack("{s:s, s:s, s:s*}", "service", name.service, "kind", name.kind, "sandbox", name.sandbox);
}

int secret_load(struct secret_name name, json_t **ret, struct error *err)
{
    int r = secret_check_name(name, err);
    if (r < 0)
        return r;
    AUTO_FREE char *path = file_path(name);
    AUTO_BUF struct buf text = { .secret = true };
    r = read_file_at(AT_FDCWD, path, MAX_RECORD_BYTES, &text);
    *ret = NULL;
    if (r == -ENOENT)
        return 0;
    if (r < 0)
        return error_code(err, r, "cannot read %s", path);

    /* jansson's error is not asked for, since it would quote a part of the file, and so perhaps the secret. */
    AUTO_JSON json_t *record = json_loadb(buf_str(&text), text.len, 0, NULL);
    if (json_get_int(record, "format") > SECRET_FORMAT)
        return error_set(err, -EPROTO, "%s is from a newer kitbox; upgrade kitbox", path);
    if (json_get_int(record, "format") != SECRET_FORMAT || !json_get_str(record, "source"))
        return error_set(err, -EBADMSG, "%s is damaged; replace it with `kitbox secret set %s`", path, name.service);
    json_object_del(record, "sandbox");
    json_object_update_new(record, name_to_json(name));
    *ret = take_ptr(&record);
    return 0;
}

int secret_find(struct secret_name name, json_t **ret, struct error *err)
{
    int r = secret_load(name, ret, err);
    if (r < 0)
        return r;
    if (*ret || !name.sandbox)
        return 0;
    name.sandbox = NULL;
    return secret_load(name, ret, err);
}

/* Cuts `file` into its parts. */
static bool parse_file_name(char *file, struct secret_name *ret)
{
    char *dot = strrchr(file, '.');
    if (!dot || (!streq(dot + 1, SECRET_KEY) && !streq(dot + 1, SECRET_LOGIN)))
        return false;
    *dot = '\0';
    char *at = strchr(file, '@');
    if (at)
        *at = '\0';
    *ret = (struct secret_name){ file, dot + 1, at ? at + 1 : NULL };
    AUTO_ERROR struct error ignored = { 0 };
    return secret_check_name(*ret, &ignored) == 0;
}

int secret_list(json_t **ret, struct error *err)
{
    AUTO_FREE char *base = dir_path(DIR_CONFIG);
    AUTO_FREE char *folder = xasprintf("%s/" SECRET_FOLDER, base);
    AUTO_STRV struct strv files = { 0 };
    int r = list_dir_at(AT_FDCWD, folder, &files);
    if (r < 0 && r != -ENOENT)
        return error_code(err, r, "cannot read %s", folder);
    *ret = json_array();
    STRV_EACH(file, &files) {
        struct secret_name name;
        if (parse_file_name(file, &name))
            json_array_append_new(*ret, name_to_json(name));
    }
    return 0;
}

/*
 * The lock is held during a refresh, which can be slow, so one lock for the store would hold up unrelated secrets. A lock
 * file for each secret would be left behind when that is removed. So each locks one byte of a shared file, chosen by the
 * digest of its name.
 */
int secret_lock(struct secret_name name, struct error *err)
{
    AUTO_CLOSE int dir = dir_open(DIR_CONFIG, SECRET_FOLDER, err);
    if (dir < 0)
        return dir;
    AUTO_FREE char *file = file_name(name);
    AUTO_FREE char *digest = digest_of(slice_of(file));
    const char *last_digits = digest + strlen(digest) - 7;
    struct flock range = { .l_type = F_WRLCK, .l_start = strtol(last_digits, NULL, 16), .l_len = 1 };
    AUTO_CLOSE int fd = openat(dir, ".lock", O_WRONLY | O_CREAT | O_CLOEXEC, 0600);
    if (fd < 0 || TEMP_FAILURE_RETRY(fcntl(fd, F_OFD_SETLKW, &range)) < 0)
        return error_errno(err, "cannot lock the secret store");
    return take_fd(&fd);
}

/* A keyring that is locked or gone must not keep a secret from being replaced or revoked. */
static void drop_keyring_item(const json_t *record)
{
    AUTO_ERROR struct error err = { 0 };
    const char *item = json_get_str(record, "item");
    if (item && keyring_clear(item, &err) < 0)
        notice("the old value for %s is no longer used, but is still in the keyring: %s",
               json_get_text(record, "service"), err.message);
}

static int place_value(json_t *record, json_t *value, enum secret_place place, struct error *err)
{
    if (place != SECRET_IN_FILE) {
        const char *item = json_get_text(record, "revision");
        AUTO_FREE char *file = file_name(secret_name_of(record));
        AUTO_FREE char *label = xasprintf("kitbox: %s", file);
        int r = keyring_store(item, label, value, err);
        if (r == 0)
            return json_object_update_new(record, json_pack("{s:s, s:s}", "source", "keyring", "item", item));
        if (place == SECRET_IN_KEYRING)
            return r;
        if (r != -ENODEV)
            notice("%s; using a private file instead", err->message);
        error_clear(err);
    }
    return json_object_update_new(record, json_pack("{s:s, s:O}", "source", "file", "value", value));
}

int secret_save(struct secret_name name, json_t *record, json_t *value, enum secret_place place, struct error *err)
{
    AUTO_JSON json_t *old = NULL;
    int r = secret_load(name, &old, err);
    if (r < 0 && r != -EBADMSG)
        return r;
    error_clear(err);

    AUTO_FREE char *revision = text_random_hex(12);
    json_object_update_new(record, name_to_json(name));
    json_object_update_new(record, json_pack("{s:i, s:s, s:I}", "format", SECRET_FORMAT, "revision", revision,
                                             "updated", (json_int_t)realtime_ms()));
    if (value) {
        r = place_value(record, value, place, err);
        if (r < 0)
            return r;
    }

    AUTO_FREE char *path = file_path(name);
    AUTO_SECRET char *text = json_canonical(record);
    r = replace_file_at(AT_FDCWD, path, slice_of(text), 0600, true);
    /* Of two keyring items, the one that no file names any more goes: the new one if the write failed, else the old. */
    const json_t *unused = r < 0 ? record : old;
    if (!streq(json_get_str(record, "item"), json_get_str(old, "item")))
        drop_keyring_item(unused);
    if (r < 0)
        return error_code(err, r, "cannot write %s", path);
    return 0;
}

int secret_rename(struct secret_name from, struct secret_name to, struct error *err)
{
    AUTO_FREE char *old_path = file_path(from), *new_path = file_path(to);
    if (rename(old_path, new_path) < 0)
        return error_errno(err, "cannot rename %s", old_path);
    return 0;
}

int secret_remove(struct secret_name name, struct error *err)
{
    AUTO_JSON json_t *old = NULL;
    AUTO_CLOSE int lock = secret_lock(name, err);
    if (lock < 0)
        return lock;
    int r = secret_load(name, &old, err);
    if (r < 0 && r != -EBADMSG)
        return r;
    error_clear(err);
    AUTO_FREE char *path = file_path(name);
    if (unlink(path) < 0)
        return errno == ENOENT ? 0 : error_errno(err, "cannot remove %s", path);
    drop_keyring_item(old);
    return 1;
}

int secret_clean_key(struct slice text, json_t **ret, struct error *err)
{
    text = slice_trim(slice_skip_bom(text));
    if (text.len == 0)
        return error_set(err, -EINVAL, "the value is empty");
    if (text.len > SECRET_MAX_BYTES)
        return error_set(err, -EFBIG, "the value passes the limit of %d bytes", SECRET_MAX_BYTES);
    if (memchr(text.data, '\0', text.len))
        return error_set(err, -EINVAL, "the value holds NUL bytes; if it was saved as UTF-16, save it as UTF-8");
    if (memchr(text.data, '\n', text.len) || memchr(text.data, '\r', text.len))
        return error_set(err, -EINVAL, "the value has more than one line, so it cannot stand in a header");
    for (size_t i = 0; i < text.len; i++)
        if (text.data[i] < ' ' || text.data[i] > '~')
            return error_set(err, -EINVAL,
                             "byte %zu of the value is not printable ASCII, so it cannot stand in a header", i + 1);
    *ret = json_stringn(text.data, text.len);
    return 0;
}

int secret_run_command(const char *command, bool show_errors, json_t **ret, struct error *err)
{
    /* Never in the caller's folder: that is often a workspace, where a sandbox can plant scripts and settings. */
    AUTO_SECRET char *script =
        xasprintf("cd 2>/dev/null || cd /\n%s%s\n", show_errors ? "" : "exec 2>/dev/null\n", command);
    /* The script goes by a descriptor, because an argument list is public and a command may quote a secret. */
    static const char *const argv[] = { "/bin/sh", "-c", "eval \"$(cat)\"", "secret command", NULL };
    AUTO_BUF struct buf output = { .secret = true };
    struct capture capture = {
        .input = slice_of(script),
        .output = &output,
        .limit = SECRET_MAX_BYTES + sizeof "\xef\xbb\xbf\r\n",
        .timeout_ms = SECRET_COMMAND_TIMEOUT_MS,
    };
    int status = spawn_capture(argv, &capture, err);
    if (status < 0)
        return error_wrap(err, status, "the command gave no secret");
    if (status > 0)
        return error_set(err, -EIO, "the command failed with status %d", status);
    int r = secret_clean_key(buf_slice(&output), ret, err);
    if (r < 0)
        return error_wrap(err, r, "the command gave no secret");
    return 0;
}

int secret_value(const json_t *record, json_t **ret, struct error *err)
{
    const char *source = json_get_str(record, "source");
    if (streq(source, "keyring"))
        return keyring_lookup(json_get_text(record, "item"), ret, err);
    if (streq(source, "command"))
        return secret_run_command(json_get_text(record, "command"), false, ret, err);
    *ret = json_incref(json_object_get(record, "value"));
    if (!*ret)
        return error_set(err, -ENOKEY, "nobody has logged in");
    return 0;
}

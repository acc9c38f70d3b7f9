#include "image/helper/login.h"

#include "base/alloc.h"
#include "base/base64.h"
#include "base/dirs.h"
#include "base/fs.h"
#include "base/json.h"
#include "base/process.h"
#include "image/reference.h"

#define HUB_SERVER "https://index.docker.io/v1/"

enum {
    CONFIG_MAX_BYTES = 4 << 20,
    HELPER_MAX_BYTES = 256 << 10,
    HELPER_TIMEOUT_MS = 120000, /* it may be asking the user to unlock a keyring */
};

void login_free(struct login *login)
{
    free_secret(&login->basic);
    free_secret(&login->identity_token);
    free_secret(&login->registry_token);
    *login = (struct login){ 0 };
}

static char *encode_basic(const char *user, const char *password)
{
    AUTO_SECRET char *plain = JOIN_SECRET(user, ":", password);
    return base64_encode(slice_of(plain));
}

/* Keys were once URLs, and Docker Hub's still is. */
static bool key_names(const char *key, const char *registry)
{
    const char *start = after_prefix(key, "https://") ?: after_prefix(key, "http://") ?: key;
    struct slice host = { start, strcspn(start, "/") };
    return slice_is_nocase(host, registry) ||
           (streq(registry, DOCKER_HUB) &&
            (slice_is(host, "index." DOCKER_HUB) || slice_is(host, "registry-1." DOCKER_HUB)));
}

static const json_t *find_entry(const json_t *table, const char *registry)
{
    const json_t *found = json_object_get(table, registry);
    JSON_EACH_KEY(key, value, table)
        if (!found && key_names(key, registry))
            found = value;
    return found;
}

/* Without the line breaks that base64(1) puts in. */
static char *copy_field(const json_t *entry, const char *key)
{
    AUTO_BUF struct buf text = { .secret = true };
    for (const char *c = json_get_text(entry, key); *c; c++)
        if (!strchr(" \t\r\n", *c))
            buf_add_char(&text, *c);
    return text.len > 0 ? buf_take(&text) : NULL;
}

static void read_entry(const json_t *entry, struct login *login)
{
    login->basic = copy_field(entry, "auth");
    login->identity_token = copy_field(entry, "identitytoken");
    login->registry_token = copy_field(entry, "registrytoken");
    if (!login->basic && *json_get_text(entry, "username"))
        login->basic = encode_basic(json_get_text(entry, "username"), json_get_text(entry, "password"));
}

static int ask_credential_helper(const char *name, const char *registry, struct login *login, struct error *err)
{
    AUTO_FREE char *program = xasprintf("docker-credential-%s", name);
    if (strchr(name, '/'))
        return error_set(err, -EINVAL, "%s is not the name of a program", program);
    AUTO_BUF struct buf output = { .secret = true }, errors = { .secret = true };
    struct capture capture = {
        .input = slice_of(streq(registry, DOCKER_HUB) ? HUB_SERVER : registry),
        .output = &output,
        .errors = &errors,
        .limit = HELPER_MAX_BYTES,
        .timeout_ms = HELPER_TIMEOUT_MS,
    };
    int status = spawn_capture((const char *[]){ program, "get", NULL }, &capture, err);
    if (status < 0)
        return status;
    if (status > 0 && strstr(buf_str(&output), "credentials not found"))
        return 0;

    /* Its output is never shown, since it may hold the secret. */
    AUTO_JSON json_t *answer = status == 0 ? json_loadb(buf_str(&output), output.len, 0, NULL) : NULL;
    if (!json_is_object(answer))
        return error_set(err, -EIO, "%s gave no login (exit status %d); to see why, run: echo %.*s | %s get", program,
                         status, SLICE_ARGS(capture.input), program);
    const char *user = json_get_text(answer, "Username"), *secret = json_get_text(answer, "Secret");
    if (streq(user, "<token>"))
        login->identity_token = copy_field(answer, "Secret");
    else if (*secret)
        login->basic = encode_basic(user, secret);
    return 0;
}

static int read_config(json_t **ret, struct error *err)
{
    const char *folder = getenv("DOCKER_CONFIG");
    AUTO_FREE char *path =
        folder && *folder ? xasprintf("%s/config.json", folder) : xasprintf("%s/.docker/config.json", dir_home());
    AUTO_BUF struct buf bytes = { .secret = true };
    int r = read_file_at(AT_FDCWD, path, CONFIG_MAX_BYTES, &bytes);
    if (r < 0 && r != -ENOENT)
        return error_code(err, r, "cannot read %s", path);
    struct slice text = slice_skip_bom(buf_slice(&bytes));
    json_error_t problem = { 0 };
    *ret = slice_trim(text).len == 0 ? json_object() : json_loadb(text.data, text.len, 0, &problem);
    return *ret ? 0
                : error_set(err, -EINVAL, "%s is not valid JSON at line %d, column %d", path, problem.line,
                            problem.column);
}

int login_find(const char *registry, struct login *login, struct error *err)
{
    AUTO_JSON json_t *config = NULL;
    int r = read_config(&config, err);
    if (r < 0)
        return r;
    const char *helper = json_string_value(find_entry(json_object_get(config, "credHelpers"), registry))
                             ?: json_get_text(config, "credsStore");
    if (*helper)
        r = ask_credential_helper(helper, registry, login, err);
    if (!login->basic && !login->identity_token)
        read_entry(find_entry(json_object_get(config, "auths"), registry), login);
    return r;
}

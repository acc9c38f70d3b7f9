#include "caps/kit_registry/helper/api.h"

#include <stdio.h>

#include "base/alloc.h"
#include "base/digest.h"
#include "base/fs.h"
#include "base/text.h"
#include "image/helper/hasher.h"

#define ALPHANUMERIC "abcdefghijklmnopqrstuvwxyz0123456789"

enum {
    NAME_LIMIT = 200,
    UPLOAD_ID_BYTES = 16,
};

int api_open_blob(const struct target *target, const char *digest)
{
    AUTO_FREE char *path = xasprintf("%s/blobs/sha256/%s", target->layout, digest_hex(digest) ?: "none");
    int fd = open(path, O_RDONLY | O_CLOEXEC);
    return fd < 0 ? negative_errno() : fd;
}

int api_make_layout(const struct target *target)
{
    AUTO_CLOSE int top = open_dir_at(AT_FDCWD, ".");
    AUTO_FREE char *blobs = xasprintf("%s/blobs/sha256", target->layout);
    return top < 0 ? top : make_dirs_in_root(top, blobs, 0700);
}

static int get_blob(struct client *client, const struct target *target)
{
    AUTO_CLOSE int blob = api_open_blob(target, target->item);
    if (blob < 0)
        return client_reply_error(client, HTTP_NOT_FOUND, "BLOB_UNKNOWN", "this sandbox has pushed no such blob");
    buf_printf(&client->headers, "Content-Type: application/octet-stream\r\nDocker-Content-Digest: %s\r\n",
               target->item);
    return client_reply_file(client, blob);
}

/* The query's `digest`, or null. */
static char *promised_digest(const char *query)
{
    for (struct slice rest = slice_of(query), value; slice_take_field(&rest, '&', &value);) {
        if (!slice_take_prefix(&value, "digest="))
            continue;
        bool known = slice_take_prefix(&value, "sha256:") || slice_take_prefix(&value, "sha256%3A") ||
                     slice_take_prefix(&value, "sha256%3a");
        return xasprintf("%s%.*s", known ? "sha256:" : "unknown:", SLICE_ARGS(value));
    }
    return NULL;
}

static char *digest_of_file(const char *path)
{
    AUTO_CLOSE int file = open(path, O_RDONLY | O_CLOEXEC);
    CLEANUP(hasher_free) struct hasher hasher = { 0 };
    hasher_start(&hasher);
    static char piece[64 << 10];
    for (ssize_t n; file >= 0 && (n = read(file, piece, sizeof piece)) > 0;)
        hasher_add(&hasher, (struct slice){ piece, (size_t)n });
    return hasher_finish(&hasher);
}

static int fail_upload(struct client *client, const char *path, int code)
{
    unlinkat(AT_FDCWD, path, 0);
    return client_reply_failure(client, code);
}

static int finish_upload(struct client *client, const struct target *target, const char *path, const char *promised)
{
    AUTO_FREE char *digest = digest_of_file(path);
    if (!streq(digest, promised)) {
        unlinkat(AT_FDCWD, path, 0);
        return client_reply_error(client, HTTP_BAD_REQUEST, "DIGEST_INVALID", "the content has another SHA-256 digest");
    }
    AUTO_CLOSE int blobs = api_make_layout(target);
    if (blobs < 0)
        return fail_upload(client, path, blobs);
    if (renameat(AT_FDCWD, path, blobs, digest_hex(digest)) < 0)
        return fail_upload(client, path, negative_errno());
    buf_printf(&client->headers, "Location: /v2/%s/blobs/%s\r\nDocker-Content-Digest: %s\r\n", target->repository,
               digest, digest);
    return client_reply(client, HTTP_CREATED, slice_of(""));
}

static bool continues_at(const struct client *client, off_t size)
{
    struct slice range = http_fields_get(&client->head.fields, "content-range"), first;
    uint64_t offset;
    return !slice_take_field(&range, '-', &first) ||
           (slice_to_uint(first, INT64_MAX, &offset) && offset == (uint64_t)size);
}

/*
 * Returns -ERANGE if the body does not begin where the file ends. The file is closed before anything is
 * answered: a deleted file keeps its room while it is open, and a refused client may try again at once.
 */
static int append_body(struct client *client, const char *path, bool is_last)
{
    AUTO_CLOSE int file = open(path, O_WRONLY | O_APPEND | O_CREAT | O_CLOEXEC, 0600);
    struct stat status;
    if (file < 0 || fstat(file, &status) < 0)
        return negative_errno();
    if (!continues_at(client, status.st_size))
        return -ERANGE;
    int r = client_save_body(client, file);
    if (r < 0)
        return r;
    if (is_last && fsync(file) < 0)
        return negative_errno();
    return 0;
}

/* Each step of an upload appends its body, and the one that names the digest is the last. */
static int upload(struct client *client, const struct target *target)
{
    bool begins = slice_is(client->head.method, "POST");
    AUTO_FREE char *id = begins ? text_random_hex(UPLOAD_ID_BYTES) : xstrdup(target->item);
    AUTO_FREE char *path = xasprintf(API_UPLOADS "/%s", !*id || id[strspn(id, ALPHANUMERIC)] ? "none" : id);
    mkdirat(AT_FDCWD, API_UPLOADS, 0700);
    /* It leaves its name while it is written, so that no other connection appends to what has been verified. */
    AUTO_FREE char *held = xasprintf("%s.held", path);
    if (!begins && renameat(AT_FDCWD, path, AT_FDCWD, held) < 0)
        return client_reply_error(client, HTTP_NOT_FOUND, "BLOB_UPLOAD_UNKNOWN", "there is no such upload");

    AUTO_FREE char *promised = promised_digest(target->query);
    int r = append_body(client, held, promised != NULL);
    bool in_order = r != -ERANGE;
    if (r < 0 && in_order)
        return fail_upload(client, held, r);
    if (in_order && promised)
        return finish_upload(client, target, held, promised);

    struct stat status;
    if (stat(held, &status) < 0 || renameat(AT_FDCWD, held, AT_FDCWD, path) < 0)
        return fail_upload(client, held, negative_errno());
    buf_printf(&client->headers, "Location: /v2/%s/blobs/uploads/%s\r\nDocker-Upload-UUID: %s\r\nRange: 0-%jd\r\n",
               target->repository, id, id, (intmax_t)MAX(status.st_size - 1, 0));
    return client_reply(client, in_order ? HTTP_ACCEPTED : HTTP_BAD_RANGE, slice_of(""));
}

static const struct {
    const char *ending; /* of the path, before its last segment */
    const char *methods[3];
    int (*answer)(struct client *client, const struct target *target);
} routes[] = {
    { "/blobs/uploads", { "POST", "PATCH", "PUT" }, upload },
    { "/blobs", { "GET", "HEAD" }, get_blob },
    { "/manifests", { "GET", "HEAD" }, manifests_get },
    { "/manifests", { "PUT" }, manifests_put },
    { "/tags", { "GET" }, manifests_list_tags },
};

/* Null for a name that is not a repository's. */
static char *layout_of(const char *repository)
{
    size_t len = strlen(repository);
    if (len == 0 || len > NAME_LIMIT || strspn(repository, ALPHANUMERIC "._-/") < len)
        return NULL;
    char *layout = xstrdup(repository);
    bool valid = strchr(ALPHANUMERIC, layout[0]);
    for (char *slash = layout; (slash = strchr(slash, '/')); *slash = '+')
        valid = valid && slash[1] && strchr(ALPHANUMERIC, slash[1]);
    if (!valid)
        free(take_ptr(&layout));
    return layout;
}

int api_answer(struct client *client)
{
    struct slice rest = client->head.path, bare = slice_of("");
    slice_take_field(&rest, '?', &bare);
    AUTO_FREE char *path = slice_dup(bare), *query = slice_dup(rest);
    if (streq(path, "/v2/") || streq(path, "/v2"))
        return client_reply(client, HTTP_OK, slice_of("{}"));

    const char *name = after_prefix(path, "/v2/") ?: "", *last = strrchr(name, '/');
    TABLE_EACH(route, routes) {
        size_t len = strlen(route->ending);
        bool takes_method = false;
        TABLE_EACH(method, route->methods)
            takes_method |= *method && slice_is(client->head.method, *method);
        if (!takes_method || !last || (size_t)(last - name) < len || strncmp(last - len, route->ending, len) != 0)
            continue;
        AUTO_FREE char *repository = xstrndup(name, (size_t)(last - name) - len), *layout = layout_of(repository);
        if (!layout)
            return client_reply_error(client, HTTP_BAD_REQUEST, "NAME_INVALID",
                                      "a repository has lowercase letters, digits and . _ - /, to a limit of 200");
        return route->answer(client, &(struct target){ repository, layout, last + 1, query });
    }
    return client_reply_error(client, HTTP_BAD_METHOD, "UNSUPPORTED", "this registry only pushes and pulls Kits");
}

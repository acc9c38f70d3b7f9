#include "init/copy.h"

#include "base/alloc.h"
#include "base/fs.h"
#include "base/message.h"
#include "init/trust.h"
#include "init/trust_files.h"
#include "init/trust_removal.h"
#include "init/user.h"
#include "wire/init.h"
#include "wire/walk.h"

/* A relative path starts where a command would. */
static int enter_folder(const json_t *request, struct account *user, struct error *err)
{
    int r = user_find(json_get_text(request, "user"), user, err);
    if (r < 0 || json_get_text(request, "path")[0] == '/')
        return r;
    const char *folder = json_get_str(request, "cwd") ?: user->home;
    return chdir(folder) < 0 ? error_errno(err, "cannot enter %s", folder) : 0;
}

void copy_serve_get(int stream, const json_t *request)
{
    AUTO_ERROR struct error err = { 0 };
    AUTO_ACCOUNT struct account user = { 0 };
    int r = enter_folder(request, &user, &err);
    const char *path = json_get_text(request, "path");
    if (message_send_result(stream, r, &err) == 0 && r == 0)
        walk_send(stream, &(struct walk_source){ AT_FDCWD, path, path, json_get_bool(request, "follow") }, &err);
}

void copy_serve_put(int stream, const json_t *request)
{
    AUTO_ERROR struct error err = { 0 };
    AUTO_ACCOUNT struct account user = { 0 };
    int r = enter_folder(request, &user, &err);
    if (r == 0)
        r = user_become(&user, &err);
    if (message_send_result(stream, r, &err) < 0 || r < 0)
        return;
    user_adopt_umask(request);
    r = walk_extract(stream, json_get_text(request, "path"), false, json_get_text(request, "name"), NULL, &err);
    message_send_result(stream, r, &err);
}

struct omissions {
    json_t *paths; /* as keys */
    const struct certificate *ca;
};

static void omit(json_t *paths, const char *given, const struct account *user)
{
    const char *below_home = after_prefix(given, "~/");
    AUTO_FREE char *path = below_home ? xasprintf("%s/%s", user->home, below_home) : xstrdup(given);
    char *slash = strrchr(path, '/');
    if (!slash)
        return;
    /* The walk follows no link, so it meets the file under its real folder. */
    *slash = '\0';
    AUTO_FREE char *folder = realpath(*path ? path : "/", NULL);
    AUTO_FREE char *real = xasprintf("%s/%s", streq(folder, "/") ? "" : folder ?: path, slash + 1);
    json_object_set_new_nocheck(paths, real, json_true());
}

static enum walk_verdict judge(void *context, const char *path, const struct walk_entry *entry, struct buf *content)
{
    const struct omissions *omissions = context;
    if (streq(path, INIT_OWN_FOLDER))
        return WALK_OMIT;
    if (S_ISDIR(entry->mode))
        return WALK_KEEP;
    if (json_object_get(omissions->paths, path) || (S_ISLNK(entry->mode) && trust_made_link(entry->target)))
        return WALK_OMIT;
    if (!S_ISREG(entry->mode) || !trust_read_without_ours(path, omissions->ca, content))
        return WALK_KEEP;
    return content->len > 0 ? WALK_REPLACE : WALK_OMIT;
}

void copy_serve_save(int stream, const json_t *request)
{
    AUTO_ERROR struct error err = { 0 };
    AUTO_ACCOUNT struct account user = { 0 };
    AUTO_JSON json_t *paths = json_object();
    AUTO_ROOTS struct roots ca = { 0 };
    int r = user_find(json_get_text(request, "user"), &user, &err);
    if (r == 0 && !roots_add(&ca, slice_of(json_get_text(request, "ca"))))
        r = error_set(&err, -EBADMSG, "the sandbox's CA is not a certificate");
    if (message_send_result(stream, r, &err) < 0 || r < 0)
        return;
    AUTO_BUF struct buf path = { 0 };
    while (frame_receive(stream, &path) == FRAME_ARG)
        omit(paths, buf_str(&path), &user);
    struct omissions omissions = { paths, ca.items };
    walk_send(stream, &(struct walk_source){ AT_FDCWD, "/", "/", .filter = judge, .context = &omissions }, &err);
}

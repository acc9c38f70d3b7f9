/* Whether a workload can be launched: the floor of sbx@1, and that of SPEC-v3 §3.5. */
#include <sys/stat.h>

#include "base/account.h"
#include "base/alloc.h"
#include "compose/environment.h"
#include "judge/subject.h"
#include "kit/capability.h"

static bool may_execute(const struct inventory_entry *entry, const struct account *user)
{
    if (user->uid == 0)
        return entry->kind == ENTRY_FOLDER || (entry->mode & (S_IXUSR | S_IXGRP | S_IXOTH));
    if (entry->uid == user->uid)
        return entry->mode & S_IXUSR;
    for (size_t i = 0; i < user->group_count; i++)
        if (entry->gid == user->groups[i])
            return entry->mode & S_IXGRP;
    return entry->mode & S_IXOTH;
}

static bool may_reach(const struct view *view, const char *path, const struct account *user)
{
    for (const char *end = strchr(path + 1, '/'); end; end = strchr(end + 1, '/')) {
        AUTO_FREE char *folder = xstrndup(path, (size_t)(end - path));
        struct view_hit hit = view_find(view, view->count, folder);
        if (hit.entry && hit.entry->kind == ENTRY_FOLDER && !may_execute(view_stated_folder(view, hit), user))
            return false;
    }
    return true;
}

/* Null when `user` can run the program at the absolute `path`. */
static const char *obstacle(const struct view *view, const char *path, const struct account *user)
{
    struct view_hit hit;
    int r = view_resolve(view, path, &hit);
    if (r < 0 && r != -EISDIR)
        return "leads to no file";
    if (r < 0 || hit.entry->kind != ENTRY_FILE)
        return "is not a regular file";
    if (!may_execute(hit.entry, user))
        return "has no execute bit that the image's user can use";
    if (!may_reach(view, path, user) || !may_reach(view, view_path(view, hit), user))
        return "lies in a folder that the image's user cannot enter";
    return NULL;
}

static bool is_on_path(const struct subject *subject, const char *program)
{
    struct slice rest = slice_of(subject_env(subject, "PATH") ?: STANDARD_PATH);
    for (struct slice folder; slice_take_field(&rest, ':', &folder);) {
        AUTO_FREE char *path = xasprintf("/%.*s/%s", SLICE_ARGS(folder), program);
        if (!obstacle(&subject->view, path, &(struct account){ 0 }))
            return true;
    }
    return false;
}

/* A user who cannot be resolved is left as root, so that one fault is not reported three times. */
static void find_user(const struct subject *subject, struct slice passwd, struct slice group, struct account *ret)
{
    const char *user = json_get_text(subject->image.config, "User");
    AUTO_ERROR struct error problem = { 0 };
    if (slice_trim(slice_of(user)).len == 0) {
        found_error(subject, "sbx@1/image-declares-user", "its image config has no user; add a USER instruction");
    } else if (account_resolve(passwd, group, user, ret, &problem) < 0 || !ret->name) {
        found_error(subject, "sbx@1/user-resolves-in-passwd",
                    "/etc/passwd and /etc/group do not give the user \"%s\" a name, a uid, a gid and an absolute home",
                    user);
        account_free(ret);
    }
}

static void check_sbx(const struct subject *subject, struct slice passwd, struct slice group)
{
    static const struct {
        const char *path, *requirement;
    } shells[] = { { "/bin/sh", "sbx@1/posix-shell-present" }, { "/bin/bash", "sbx@1/bash-present" } };
    AUTO_ACCOUNT struct account user = { 0 };
    find_user(subject, passwd, group, &user);
    TABLE_EACH(shell, shells) {
        const char *problem = obstacle(&subject->view, shell->path, &user);
        if (problem)
            found_error(subject, shell->requirement, "%s %s", shell->path, problem);
    }
    const char *file = subject_env(subject, "BASH_ENV");
    if (!file || file[0] != '/' || !subject_has_file(subject, file))
        found_warning(subject, "sbx@1/bash-env-names-a-shipped-file",
                      "BASH_ENV should be the absolute path of a file in the image, but is %s", file ?: "not set");
}

static void check_base(const struct subject *subject, struct slice passwd)
{
    static const char *const programs[] = { "bash", "git" };
    static const char *const stores[] = { "/etc/ssl/certs/ca-certificates.crt", "/etc/pki/tls/certs/ca-bundle.crt",
                                          "/etc/ssl/ca-bundle.pem", "/etc/ssl/cert.pem" };
    AUTO_STRV struct strv lacking = { 0 };
    TABLE_EACH(program, programs)
        if (!is_on_path(subject, *program))
            strv_add(&lacking, *program);
    AUTO_ACCOUNT struct account agent = { 0 };
    AUTO_ERROR struct error ignored = { 0 };
    if (account_resolve(passwd, slice_of(""), "agent", &agent, &ignored) < 0 || agent.uid != AGENT_ID)
        strv_add(&lacking, "the user agent with uid 1000");
    bool trusts = subject_has_file(subject, subject_env(subject, "SSL_CERT_FILE") ?: "/");
    TABLE_EACH(store, stores)
        trusts |= subject_has_file(subject, *store);
    if (!trusts)
        strv_add(&lacking, "CA certificates");
    AUTO_FREE char *list = strv_join(&lacking, ", ");
    if (lacking.len > 0)
        found_warning(subject, "SPEC-v3 §3.5/workload-base-should-match-runtime",
                      "it lacks what other Kits may count on: %s", list);
}

int judge_launch(const struct subject *subject, struct error *err)
{
    AUTO_BUF struct buf passwd = { 0 }, group = { 0 };
    int r = subject_read(subject, "/etc/passwd", ACCOUNT_FILE_LIMIT, &passwd, err);
    if (r == 0)
        r = subject_read(subject, "/etc/group", ACCOUNT_FILE_LIMIT, &group, err);
    if (r < 0)
        return r;
    check_base(subject, buf_slice(&passwd));
    if (request_find(subject->requests, SANDBOX_TYPE("sbx@1")))
        check_sbx(subject, buf_slice(&passwd), buf_slice(&group));
    bool may_come_later = json_array_size(json_object_get(subject->declared, "requires")) > 0;
    if (request_find(subject->requests, SANDBOX_TYPE("dockerd@1")) && !may_come_later &&
        !is_on_path(subject, "dockerd"))
        found_warning(subject, "dockerd@1",
                      "it asks for an engine, but has no dockerd on its PATH and requires no Kit");
    return 0;
}

#include "init/user.h"

#include <grp.h>

#include "base/fs.h"
#include "base/idmap.h"
#include "base/message.h"
#include "base/text.h"

int user_find(const char *spec, struct account *ret, struct error *err)
{
    /* An image without these files still has numbered users. */
    AUTO_BUF struct buf passwd = { 0 }, group = { 0 };
    read_file_at(AT_FDCWD, "/etc/passwd", ACCOUNT_FILE_LIMIT, &passwd);
    read_file_at(AT_FDCWD, "/etc/group", ACCOUNT_FILE_LIMIT, &group);
    return account_resolve(buf_slice(&passwd), buf_slice(&group), spec, ret, err);
}

int user_become(const struct account *account, struct error *err)
{
    uint32_t uid = account->uid, gid = account->gid;
    /* Where the host could map only one id, init is that user already, and can be no other. */
    if (geteuid() != 0 && uid == geteuid())
        return 0;
    if (uid >= IDMAP_SIZE || gid >= IDMAP_SIZE)
        return error_set(err, -EINVAL, "user %u:%u is past the limit of %d ids", uid, gid, IDMAP_SIZE);

    bool grouped = setgroups(account->group_count, account->groups) == 0;
    if (!grouped && uid == geteuid() && gid == getegid())
        return 0;
    if (!grouped || setresgid(gid, gid, gid) < 0 || setresuid(uid, uid, uid) < 0)
        return error_errno(err, "cannot become user %u ('kitbox doctor' tells whether this host has more than one id)",
                           uid);
    return 0;
}

void user_adopt_umask(const json_t *request)
{
    if (json_object_get(request, "umask"))
        umask((mode_t)json_get_int(request, "umask") & 0777);
}

/* `exec` runs commands for an account that may not log in, so such an account gets a shell too. */
static bool is_usable_shell(const char *path)
{
    if (!path || path[0] != '/' || !text_is_utf8(slice_of(path)))
        return false;
    return access(path, X_OK) == 0 && !streq(basename(path), "nologin") && !streq(basename(path), "false");
}

static bool is_usable_home(const char *path)
{
    return path && path[0] == '/' && text_is_utf8(slice_of(path)) && chdir(path) == 0;
}

void user_serve_login(int stream, const json_t *request)
{
    AUTO_ERROR struct error err = { 0 };
    AUTO_ACCOUNT struct account user = { 0 };
    int r = user_find(json_get_text(request, "user"), &user, &err);
    if (r == 0)
        r = user_become(&user, &err);
    if (r < 0) {
        message_send_result(stream, r, &err);
        return;
    }
    const char *const shells[] = { user.shell, "/bin/bash", "/bin/sh" };
    const char *shell = NULL;
    TABLE_EACH(candidate, shells)
        if (!shell && is_usable_shell(*candidate))
            shell = *candidate;
    const char *home = json_get_str(request, "home") ?: user.home;
    AUTO_JSON json_t *reply =
        json_pack("{s:s, s:s}", "shell", shell ?: "/bin/sh", "home", is_usable_home(home) ? home : "/");
    message_send(stream, reply, NULL);
}

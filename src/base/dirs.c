#include "base/dirs.h"

#include <libgen.h>
#include <limits.h>
#include <pwd.h>

#include "base/alloc.h"
#include "base/env.h"
#include "base/fs.h"

const char *dir_home(void)
{
    const char *home = env_get(ENV_HOME);
    if (home && home[0] == '/')
        return home;
    const struct passwd *user = getpwuid(getuid());
    return user ? user->pw_dir : "/nonexistent";
}

char *dir_usual_path(enum dir_kind kind)
{
    static const struct {
        enum env_variable variable;
        const char *below_home;
    } xdg[] = {
        [DIR_DATA] = { ENV_XDG_DATA_HOME, ".local/share" },
        [DIR_CONFIG] = { ENV_XDG_CONFIG_HOME, ".config" },
        [DIR_CACHE] = { ENV_XDG_CACHE_HOME, ".cache" },
    };

    const char *base = env_get(xdg[kind].variable);
    if (base && base[0] == '/')
        return xasprintf("%s/kitbox", base);
    return xasprintf("%s/%s/kitbox", dir_home(), xdg[kind].below_home);
}

/*
 * A relative KITBOX_HOME such as ../state is not reached through the current folder. That is often a workspace, and a
 * path through a workspace would be refused. So each leading "../" takes a name off the current folder instead.
 */
static char *from_current_folder(const char *relative)
{
    AUTO_FREE char *cwd = getcwd(NULL, 0);
    if (!cwd)
        return xasprintf("/nonexistent/%s", relative);
    while (after_prefix(relative, "../")) {
        char *last_slash = strrchr(cwd, '/');
        if (last_slash)
            *last_slash = '\0';
        relative += strlen("../");
    }
    return xasprintf("%s/%s", cwd, relative);
}

char *dir_path(enum dir_kind kind)
{
    const char *chosen = env_nonempty(ENV_KITBOX_HOME);
    if (!chosen || kind == DIR_CACHE)
        return dir_usual_path(kind);
    if (chosen[0] == '/')
        return xstrdup(chosen);
    return from_current_folder(chosen);
}

int dir_open(enum dir_kind kind, const char *sub, struct error *err)
{
    AUTO_FREE char *base = dir_path(kind);
    AUTO_FREE char *path = streq(sub, ".") ? xstrdup(base) : xasprintf("%s/%s", base, sub);
    int fd = open_dir_at(AT_FDCWD, path);
    if (fd == -ENOENT) {
        int r = make_dirs(path, 0700);
        fd = r < 0 ? r : open_dir_at(AT_FDCWD, path);
    }
    return fd < 0 ? error_code(err, fd, "cannot open %s (set KITBOX_HOME to keep state elsewhere)", path) : fd;
}

char *dir_program(const char *name)
{
    /* After an upgrade the link ends in " (deleted)" and leads nowhere, but still names the folder. */
    char self[PATH_MAX] = "";
    bool known = readlink("/proc/self/exe", self, sizeof self - 1) > 0;
    return xasprintf("%s/%s", known ? dirname(self) : "/nonexistent", name);
}

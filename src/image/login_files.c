#include "image/login_files.h"

#include "base/alloc.h"
#include "base/dirs.h"
#include "base/env.h"
#include "base/fs.h"

#define AUTH_FILE "containers/auth.json"

enum {
    FILE_MAX_BYTES = 4 << 20,
};

char *login_docker_file(void)
{
    const char *folder = env_nonempty(ENV_DOCKER_CONFIG);
    return folder ? path_join(folder, "config.json") : path_join(dir_home(), ".docker/config.json");
}

/* Anyone can make a folder of such a name in /tmp, so it counts only if it is the user's own, and closed to others. */
static void add_if_private(const char *start, const char *below, struct strv *paths)
{
    AUTO_FREE char *folder = xasprintf("%s%u", start, getuid());
    struct stat st;
    if (lstat(folder, &st) == 0 && S_ISDIR(st.st_mode) && st.st_uid == getuid() && !(st.st_mode & (S_IWGRP | S_IWOTH)))
        strv_add_owned(paths, path_join(folder, below));
}

/* Without $XDG_RUNTIME_DIR, as under cron or a WSL without systemd, Podman and buildah each choose a folder for it. */
static void add_runtime_fallbacks(struct strv *paths)
{
    AUTO_FREE char *podman = path_join(env_nonempty(ENV_TMPDIR) ?: "/tmp", "storage-run-");
    AUTO_FREE char *older_podman = path_join(env_nonempty(ENV_TMPDIR) ?: "/tmp", "podman-run-");
    add_if_private("/run/containers/", "auth.json", paths);
    add_if_private("/run/user/", AUTH_FILE, paths);
    add_if_private(podman, AUTH_FILE, paths);
    add_if_private(older_podman, AUTH_FILE, paths);
    add_if_private("/var/tmp/containers-user-", "containers/" AUTH_FILE, paths);
}

void login_containers_files(struct strv *paths)
{
    const char *named = env_nonempty(ENV_REGISTRY_AUTH_FILE);
    if (named) {
        strv_add(paths, named);
        return;
    }
    const char *runtime = env_nonempty(ENV_XDG_RUNTIME_DIR), *config = env_nonempty(ENV_XDG_CONFIG_HOME);
    if (runtime)
        strv_add_owned(paths, path_join(runtime, AUTH_FILE));
    else
        add_runtime_fallbacks(paths);
    strv_add_owned(paths, config ? path_join(config, AUTH_FILE) : path_join(dir_home(), ".config/" AUTH_FILE));
}

static void add_folder(const char *folder, const char *file, struct login_places *places)
{
    AUTO_FREE char *real = path_resolve(folder), *home = path_resolve(dir_home());
    /* A variable may name a folder that holds much else. */
    if (!path_is_within(home, real) && !streq(real, "/tmp"))
        strv_add(&places->folders, folder);
    strv_add_owned(&places->files, path_join(folder, file));
}

static void add_containers_folder(const char *above, struct login_places *places)
{
    AUTO_FREE char *folder = path_join(above, "containers");
    add_folder(folder, "auth.json", places);
}

void login_list_places(struct login_places *ret)
{
    AUTO_FREE char *docker = path_join(dir_home(), ".docker"), *config = path_join(dir_home(), ".config");
    add_folder(docker, "config.json", ret);
    if (env_nonempty(ENV_DOCKER_CONFIG))
        add_folder(env_nonempty(ENV_DOCKER_CONFIG), "config.json", ret);
    add_containers_folder(config, ret);
    if (env_nonempty(ENV_XDG_CONFIG_HOME))
        add_containers_folder(env_nonempty(ENV_XDG_CONFIG_HOME), ret);
    if (env_nonempty(ENV_REGISTRY_AUTH_FILE))
        strv_add(&ret->files, env_nonempty(ENV_REGISTRY_AUTH_FILE));

    struct strv *temporary = &ret->temporary_folders;
    if (env_nonempty(ENV_XDG_RUNTIME_DIR))
        strv_add_owned(temporary, path_join(env_nonempty(ENV_XDG_RUNTIME_DIR), "containers"));
    strv_add_owned(temporary, xasprintf("/run/containers/%u", getuid()));
    strv_add_owned(temporary, xasprintf("/run/user/%u/containers", getuid()));
    strv_add_owned(temporary, xasprintf("%s/storage-run-%u", env_nonempty(ENV_TMPDIR) ?: "/tmp", getuid()));
    strv_add_owned(temporary, xasprintf("%s/podman-run-%u", env_nonempty(ENV_TMPDIR) ?: "/tmp", getuid()));
    strv_add_owned(temporary, xasprintf("/var/tmp/containers-user-%u", getuid()));
}

void login_places_free(struct login_places *places)
{
    strv_free(&places->folders);
    strv_free(&places->temporary_folders);
    strv_free(&places->files);
}

int login_read_file(const char *path, json_t **ret, struct error *err)
{
    AUTO_BUF struct buf bytes = { .secret = true };
    int r = read_file_at(AT_FDCWD, path, FILE_MAX_BYTES, &bytes);
    if (r < 0 && r != -ENOENT)
        return error_code(err, r, "cannot read %s", path);
    struct slice text = slice_skip_bom(buf_slice(&bytes));
    json_error_t problem = { 0 };
    *ret = slice_trim(text).len == 0 ? json_object() : json_loadb(text.data, text.len, 0, &problem);
    if (!*ret)
        return error_set(err, -EINVAL, "%s is not valid JSON at line %d, column %d", path, problem.line,
                         problem.column);
    return 0;
}

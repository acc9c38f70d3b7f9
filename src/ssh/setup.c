#include "ssh/setup.h"

#include <libgen.h>
#include <pwd.h>
#include <stdio.h>
#include <sys/file.h>

#include "base/alloc.h"
#include "base/dirs.h"
#include "base/env.h"
#include "base/fs.h"
#include "base/text.h"
#include "ssh/block.h"
#include "workspace/exposure.h"

enum {
    CONFIG_LIMIT = 16 << 20,
};

/* They say where the sandboxes are, and an editor that the desktop starts does not have the shell's. */
static const enum env_variable kept_variables[] = { ENV_KITBOX_HOME, ENV_XDG_DATA_HOME, ENV_XDG_CONFIG_HOME };

struct config {
    char *path; /* the real one, so that a link into a repository of dotfiles stays a link */
    int folder; /* locked */
    bool exists;
    struct stat st;
    struct buf text;
};

static void config_free(struct config *config)
{
    free(config->path);
    close_fd(&config->folder);
    buf_free(&config->text);
}

char *ssh_setup_path(void)
{
    return path_join(dir_home(), ".ssh/config");
}

static int find_real_path(char **ret, struct error *err)
{
    AUTO_FREE char *path = ssh_setup_path();
    int r = exposure_check_path(path, err);
    if (r < 0)
        return r;
    struct stat st;
    if (lstat(path, &st) == 0 && stat(path, &st) < 0)
        return error_errno(err, "%s is a link that leads nowhere; mend or remove it", path);
    *ret = path_resolve(path);
    return 0;
}

static int config_open(struct config *config, bool makes_folder, struct error *err)
{
    int r = find_real_path(&config->path, err);
    if (r < 0)
        return r;
    AUTO_FREE char *copy = xstrdup(config->path);
    const char *folder = dirname(copy);
    r = makes_folder ? make_dirs(folder, 0700) : 0;
    if (r < 0)
        return error_code(err, r, "cannot make %s", folder);
    config->folder = open_without_links(folder, O_RDONLY | O_DIRECTORY);
    if (config->folder == -ENOENT && !makes_folder)
        return 0;
    if (config->folder < 0)
        return error_code(err, config->folder, "cannot open %s", folder);
    flock(config->folder, LOCK_EX);

    AUTO_CLOSE int fd = open_without_links(config->path, O_RDONLY | O_NONBLOCK);
    if (fd == -ENOENT)
        return 0;
    if (fd < 0)
        return error_code(err, fd, "cannot read %s", config->path);
    if (fstat(fd, &config->st) < 0 || !S_ISREG(config->st.st_mode))
        return error_set(err, -EINVAL, "%s is not a regular file", config->path);
    config->exists = true;
    r = read_all(fd, CONFIG_LIMIT, &config->text);
    return r < 0 ? error_code(err, r, "cannot read %s", config->path) : 0;
}

static const char *name_of(const struct config *config)
{
    return strrchr(config->path, '/') + 1;
}

/* As replace_file_at(), but the file keeps its owner too. */
static int replace(const struct config *config, struct slice text)
{
    AUTO_FREE char *temporary = temporary_name(name_of(config));
    AUTO_CLOSE int fd = temporary_open_at(config->folder, temporary, 0600);
    if (fd < 0)
        return fd;
    int r = write_all(fd, text.data, text.len);
    const struct stat *old = &config->st;
    if (r == 0 && config->exists &&
        (fchown(fd, old->st_uid, old->st_gid) < 0 || fchmod(fd, old->st_mode & ALLPERMS) < 0))
        r = negative_errno();
    if (r == 0 && (fsync(fd) < 0 || renameat(config->folder, temporary, config->folder, name_of(config)) < 0))
        r = negative_errno();
    if (r < 0)
        unlinkat(config->folder, temporary, 0);
    return r;
}

/* A rename would get past a read-only mode, and would leave the file's other names with the old text. */
static int config_store(const struct config *config, struct slice text, struct error *err)
{
    if (slice_equal(text, buf_slice(&config->text)))
        return 0;
    if (config->exists && (!(config->st.st_mode & S_IWUSR) || access(config->path, W_OK) < 0))
        return error_set(err, -EACCES, "%s is read-only", config->path);
    if (config->exists && config->st.st_nlink > 1)
        return error_set(err, -EMLINK, "%s has another hard link, which a new file would part from", config->path);
    int r = 0;
    if (text.len > 0 || !ssh_block_made_file(buf_slice(&config->text)))
        r = replace(config, text);
    else if (unlinkat(config->folder, name_of(config), 0) < 0)
        r = negative_errno();
    return r < 0 ? error_code(err, r, "cannot write %s", config->path) : 1;
}

static void list_variables(struct strv *words)
{
    TABLE_EACH(variable, kept_variables) {
        if (!env_nonempty(*variable))
            continue;
        AUTO_FREE char *value = *variable == ENV_KITBOX_HOME ? dir_path(DIR_DATA) : xstrdup(env_text(*variable));
        strv_add_owned(words, xasprintf("%s=%s", env_name(*variable), value));
    }
}

int ssh_setup_adopt_variable(const char *word, struct error *err)
{
    TABLE_EACH(variable, kept_variables) {
        const char *rest = after_prefix(word, env_name(*variable));
        if (rest && *rest == '=') {
            env_set(*variable, rest + 1);
            return 0;
        }
    }
    return error_set(err, -EINVAL, "the ProxyCommand has an unknown word, '%s'; run 'kitbox setup ssh' again", word);
}

static void warn_if_ssh_cannot_use(const struct config *config)
{
    struct slice text = buf_slice(&config->text);
    if (slice_skip_bom(text).len < text.len)
        notice("warning: %s starts with a byte order mark, which ssh refuses; save it without one", config->path);
    /* Whoever sets HOME to another folder wants their real one left alone, but ssh takes no notice of HOME. */
    const struct passwd *user = getpwuid(getuid());
    if (!user || path_is_same_file(user->pw_dir, dir_home()))
        return;
    AUTO_FREE char *path = ssh_setup_path(), *quoted = text_for_shell(path);
    notice("warning: ssh reads the config in %s, and not the one in $HOME; use 'ssh -F %s', or run this again with "
           "HOME set to that folder",
           user->pw_dir, quoted);
}

int ssh_setup_add(const char *suffix, struct error *err)
{
    CLEANUP(config_free) struct config config = { .folder = -1 };
    int r = config_open(&config, true, err);
    if (r < 0)
        return r;
    AUTO_FREE char *program = dir_program("kitbox");
    AUTO_STRV struct strv variables = { 0 };
    list_variables(&variables);
    struct slice old = buf_slice(&config.text);
    struct ssh_block block = { suffix, program, &variables, .made_file = !config.exists || ssh_block_made_file(old) };
    AUTO_BUF struct buf text = { 0 }, lines = { 0 };
    r = ssh_block_render(&block, &lines, err);
    if (r < 0)
        return r;
    r = ssh_block_add(old, &block, &text, err);
    if (r < 0)
        return error_wrap(err, r, "%s", config.path);

    r = config_store(&config, buf_slice(&text), err);
    if (r < 0) {
        AUTO_FREE char *cause = take_ptr(&err->message);
        return error_set(err, r, "%s. Mend that, or put these lines at its top yourself:\n%.*s", cause,
                         SLICE_ARGS(slice_trim(buf_slice(&lines))));
    }
    warn_if_ssh_cannot_use(&config);
    return r;
}

int ssh_setup_remove(const char *suffix, struct error *err)
{
    CLEANUP(config_free) struct config config = { .folder = -1 };
    int r = config_open(&config, false, err);
    if (r < 0)
        return r;
    AUTO_BUF struct buf text = { 0 };
    r = ssh_block_remove(buf_slice(&config.text), suffix, &text, err);
    if (r < 0)
        return error_wrap(err, r, "%s", config.path);
    r = config_store(&config, buf_slice(&text), err);
    return r < 0 ? error_wrap(err, r, "take out the block for *.%s yourself", suffix) : r;
}

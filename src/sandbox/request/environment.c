#include "sandbox/request/environment.h"

#include "base/alloc.h"
#include "base/env.h"
#include "base/fs.h"
#include "base/text.h"
#include "workspace/workspace.h"

enum {
    ENV_FILE_LIMIT = 1 << 20
};

/* reuse_check() sees to it that no Kit's settings depend on a value that has changed. */
const struct option environment_options[] = {
    { "env", 'e', "NAME[=VALUE]", "Set a variable; repeatable", .field = OPTION_FIELD(struct env_request, assignments),
      .reuse = REUSE_ONE_COMMAND },
    { "env-file", 0, "FILE", "Read NAME=VALUE lines from a file; repeatable", .is_path = true,
      .field = OPTION_FIELD(struct env_request, files), .reuse = REUSE_ONE_COMMAND },
    { 0 },
};

void env_request_free(struct env_request *request)
{
    strv_free(&request->assignments);
    strv_free(&request->files);
}

/* Values may be secrets, so no message quotes one. */
static int assign(json_t *env, const char *assignment, struct error *err)
{
    AUTO_FREE char *name = xstrndup(assignment, strcspn(assignment, "="));
    const char *value = assignment[strlen(name)] ? assignment + strlen(name) + 1 : env_get_named(name);
    if (!*name)
        return error_set(err, -EINVAL, "a variable has no name; write NAME=VALUE");
    for (const char *c = name; *c; c++)
        if (*c <= ' ' || *c > '~')
            return error_set(err, -EINVAL,
                             "a variable's name has a space or a character outside ASCII; write "
                             "NAME=VALUE, with no 'export' and no space before the '='");
    if (value && json_object_set_new(env, name, json_string(value)) < 0)
        return error_set(err, -EINVAL, "the value of %s is not UTF-8", name);
    return 0;
}

/* As in `docker run --env-file`, a value is the rest of its line. A file written for a shell expects otherwise. */
static void warn_of_shell_syntax(const char *path, size_t number, const char *assignment)
{
    const char *value = strchr(assignment, '=');
    if (value && (value[1] == '"' || value[1] == '\'' || strstr(value, " #")))
        notice("warning: %s:%zu: quotes and a later # are part of the value; remove them unless they are meant", path,
               number);
}

static int read_env_file(json_t *env, const struct settings *settings, const char *path, struct error *err)
{
    AUTO_FREE char *real = NULL;
    int r = workspaces_resolve(settings, path, true, &real, err);
    if (r < 0)
        return r;
    AUTO_BUF struct buf text = { .secret = true };
    /* A pipe, such as /dev/stdin, has no real path. */
    AUTO_CLOSE int fd = after_prefix(real, "/proc/") ? -1 : open_without_links(real, O_RDONLY);
    if (after_prefix(real, "/proc/"))
        r = read_file_at(AT_FDCWD, path, ENV_FILE_LIMIT, &text);
    else
        r = fd < 0 ? fd : read_all(fd, ENV_FILE_LIMIT, &text);
    if (r == -EFBIG)
        return error_set(err, r, "%s is past the limit of %d bytes for an env file", path, ENV_FILE_LIMIT);
    if (r < 0)
        return error_code(err, r, "cannot read the env file %s", path);
    if (strlen(buf_str(&text)) != text.len || !text_is_utf8(buf_slice(&text)))
        return error_set(err, -EINVAL, "%s is not UTF-8 text (is it UTF-16 or Latin-1?); save it as UTF-8", path);

    size_t number = 0;
    for (struct slice rest = slice_skip_bom(buf_slice(&text)), line; slice_take_field(&rest, '\n', &line);) {
        number++;
        line.len -= line.len > 0 && line.data[line.len - 1] == '\r';
        AUTO_SECRET char *copy = slice_dup(line);
        const char *assignment = copy + strspn(copy, " \t");
        if (strchr(assignment, '\r'))
            r = error_set(err, -EINVAL, "a carriage return stands within the line; save it with LF or CRLF line ends");
        else if (*assignment && *assignment != '#')
            r = assign(env, assignment, err);
        if (r < 0)
            return error_wrap(err, r, "%s:%zu", path, number);
        if (*assignment != '#')
            warn_of_shell_syntax(path, number, assignment);
    }
    return 0;
}

int environment_read(const struct env_request *request, const struct settings *settings, json_t **ret,
                     struct error *err)
{
    AUTO_JSON json_t *env = json_object();
    STRV_EACH(path, &request->files) {
        int r = read_env_file(env, settings, path, err);
        if (r < 0)
            return r;
    }
    STRV_EACH(assignment, &request->assignments) {
        int r = assign(env, assignment, err);
        if (r < 0)
            return r;
    }
    static const char *const fixed[] = { "IS_SANDBOX", "SANDBOX_ID", "SANDBOX_NAME", "WORKSPACE_DIR" };
    TABLE_EACH(name, fixed)
        if (json_object_get(env, *name))
            notice("warning: your value of %s has no effect, because the sandbox sets that variable itself", *name);
    *ret = take_ptr(&env);
    return 0;
}

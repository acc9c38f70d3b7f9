#include "sandbox/clone/git.h"

#include "base/alloc.h"
#include "base/fs.h"
#include "base/text.h"
#include "base/ui.h"

void clone_show_errors(const struct buf *errors)
{
    AUTO_FREE char *printable = text_printable_lines(buf_str(errors));
    ui_show(printable);
}

int clone_conclude(int status, const struct buf *errors, struct error *err)
{
    if (status != 0) {
        struct slice said = slice_trim(buf_slice(errors));
        return error_set(err, -EIO, "status %d: %.*s", status, SLICE_ARGS(said));
    }
    clone_show_errors(errors);
    return 0;
}

int clone_run(const char *const *argv, struct capture capture, struct error *err)
{
    AUTO_BUF struct buf unused = { 0 }, errors = { 0 };
    bool is_silent = capture.errors;
    if (!capture.output)
        capture.output = &unused;
    if (!capture.errors)
        capture.errors = &errors;
    capture.limit = CLONE_OUTPUT_LIMIT;
    int status = spawn_capture(argv, &capture, err);
    if (status < 0) {
        clone_show_errors(&errors);
        return status;
    }
    if (status == 0 && is_silent)
        return 0;
    return clone_conclude(status, capture.errors, err);
}

char *clone_read_line(const char *const *argv)
{
    AUTO_ERROR struct error ignored = { 0 };
    AUTO_BUF struct buf output = { 0 };
    if (clone_run(argv, (struct capture){ .output = &output }, &ignored) < 0 || output.len == 0)
        return NULL;
    return xstrndup(output.data, output.len - 1);
}

char *clone_common_dir(const char *repository)
{
    AUTO_FREE char *common = clone_read_line(GIT(repository, "rev-parse", "--git-common-dir"));
    if (common && common[0] != '/')
        return path_join(repository, common);
    return take_ptr(&common);
}

/* Anyone may have written .gitmodules, so its names and paths must not lead out of the repository or into .git. */
static bool stays_below(const char *path)
{
    if (!*path || *path == '-' || !text_is_utf8(slice_of(path)))
        return false;
    for (struct slice rest = slice_of(path), part; slice_take_field(&rest, '/', &part);)
        if (part.len == 0 || slice_is(part, ".") || slice_is(part, "..") || slice_is_nocase(part, ".git"))
            return false;
    return true;
}

static bool is_checked_out(const char *original, const char *path)
{
    AUTO_FREE char *folder = path_join(original, path);
    AUTO_CLOSE int dir = open_without_links(folder, O_PATH | O_DIRECTORY);
    return dir >= 0 && faccessat(dir, ".git", F_OK, 0) == 0;
}

json_t *clone_list_submodules(const char *repository, const char *original)
{
    json_t *submodules = json_array();
    AUTO_FREE char *list = path_join(repository, ".gitmodules");
    AUTO_ERROR struct error ignored = { 0 };
    AUTO_BUF struct buf settings = { 0 };
    if (access(list, F_OK) < 0)
        return submodules;
    clone_run(GIT(repository, "config", "-z", "--no-includes", "--blob=HEAD:.gitmodules", "--get-regexp",
                  "^submodule\\..*\\.path$"),
              (struct capture){ .output = &settings }, &ignored);
    for (struct slice rest = buf_slice(&settings), value, key; slice_take_field(&rest, '\0', &value);) {
        if (!slice_take_field(&value, '\n', &key) || !slice_take_prefix(&key, "submodule.") ||
            key.len < strlen(".path"))
            continue;
        AUTO_FREE char *name = xstrndup(key.data, key.len - strlen(".path")), *path = slice_dup(value);
        if (stays_below(name) && stays_below(path))
            json_array_append_new(submodules, json_pack("{s:s, s:s, s:b}", "name", name, "path", path, "checkedOut",
                                                        is_checked_out(original, path)));
    }
    return submodules;
}

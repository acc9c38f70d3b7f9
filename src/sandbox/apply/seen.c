#include "sandbox/apply/seen.h"

#include <sys/mman.h>

#include "base/alloc.h"
#include "base/digest.h"
#include "base/fs.h"
#include "store/paths.h"
#include "workspace/private_files.h"

enum {
    FILE_LIMIT = 256 << 20,
};

static char *answers_folder(const struct sandbox *sandbox)
{
    AUTO_FREE char *relative = path_of_sandbox_file(sandbox->id, APPLY_BASES_FOLDER);
    return path_in_data(relative);
}

static const char *git_mode(mode_t mode)
{
    if (mode == 0)
        return "none";
    if (S_ISLNK(mode))
        return "120000";
    return mode & S_IXUSR ? "100755" : "100644";
}

/* An answer is git's mode or "none", a newline, and the content. */
static int ask(const struct stage *stage, const char *path, struct buf *answer, struct error *err)
{
    const struct private_view *view = git_view_of(stage->views, path);
    if (!view || streq(view->folder, path))
        return -ENODATA;
    AUTO_CLOSE int content = memfd_create("base", MFD_CLOEXEC);
    if (content < 0)
        return error_errno(err, "cannot prepare to read %s", path);
    const char *below = git_path_in_view(view, path);
    int mode = private_files_read_base(stage->sandbox, view->folder, view->fd, below, content, err);
    if (mode < 0)
        return mode;
    buf_printf(answer, "%s\n", git_mode((mode_t)mode));
    return lseek(content, 0, SEEK_SET) < 0 || read_all(content, FILE_LIMIT, answer) < 0 ? -ENODATA : 0;
}

static int recall_or_ask(const struct stage *stage, const char *path, struct buf *answer, struct error *err)
{
    AUTO_FREE char *folder = answers_folder(stage->sandbox), *digest = digest_of(slice_of(path));
    AUTO_FREE char *kept = path_join(folder, digest_hex(digest));
    int r = read_file_at(AT_FDCWD, kept, (size_t)2 * FILE_LIMIT, answer);
    if (r != -ENOENT)
        return r < 0 ? error_code(err, r, "cannot read %s", kept) : 0;
    r = ask(stage, path, answer, err);
    if (r < 0)
        return r;
    r = make_dirs(folder, 0700);
    if (r >= 0)
        r = replace_file_at(AT_FDCWD, kept, buf_slice(answer), 0600, false);
    return r < 0 ? error_code(err, r, "cannot write %s", kept) : 0;
}

int seen_find(const struct stage *stage, const char *path, char **ret, struct error *err)
{
    AUTO_FREE char *full = path_follow_text(stage->work_tree, path);
    AUTO_BUF struct buf answer = { 0 };
    int r = recall_or_ask(stage, full, &answer, err);
    if (r == -ENODATA)
        error_clear(err);
    if (r < 0)
        return r == -ENODATA ? 0 : r;
    struct slice content = buf_slice(&answer), mode;
    if (!slice_take_field(&content, '\n', &mode))
        return 0;
    if (slice_is(mode, "none"))
        return 1;
    AUTO_FREE char *id = NULL;
    r = git_run_for_line(stage_place(stage), ARGV("hash-object", "-w", "--no-filters", "--stdin"), content, &id, err);
    if (r < 0)
        return r;
    *ret = xasprintf("%.*s %s", SLICE_ARGS(mode), id);
    return 1;
}

void seen_forget(const struct sandbox *sandbox)
{
    AUTO_FREE char *folder = answers_folder(sandbox);
    remove_tree_at(AT_FDCWD, folder);
}

#include "guard/helper/index_view.h"

#include <sys/mman.h>

#include "base/alloc.h"
#include "git/config.h"
#include "git/index.h"
#include "guard/helper/excludes.h"
#include "guard/helper/policy.h"

enum {
    REMEMBERED_VIEWS = 64
};

static struct view {
    char *path;
    struct stat host;
    int file; /* or -ENODATA */
} views[REMEMBERED_VIEWS];

/* An index with the bytes from which it borrows. */
struct loaded {
    struct git_index index;
    struct buf bytes, shared;
    bool was_split;
};

static void loaded_free(struct loaded *loaded)
{
    git_index_free(&loaded->index);
    buf_free(&loaded->bytes);
    buf_free(&loaded->shared);
}

static int find_hash_bytes(const char *git_folder)
{
    AUTO_FREE char *pointer = path_join(git_folder, "commondir"), *records = parent_of(git_folder);
    struct stat st;
    bool is_record = streq(strrchr(records, '/'), "/worktrees") && layer_stat(LAYER_HOST, pointer, &st) == 0;
    AUTO_FREE char *common = is_record ? parent_of(records) : xstrdup(git_folder);
    AUTO_FREE char *path = path_join(common, "config");
    AUTO_BUF struct buf text = { 0 };
    int r = layer_read(LAYER_HOST, path, GIT_MAX_CONFIG_BYTES, &text);
    if (r == -EMFILE || r == -ENFILE || r == -ENOMEM)
        return r;
    AUTO_JSON json_t *settings = git_config_parse(buf_slice(&text));
    return (int)git_hash_bytes(settings);
}

/* The host gets every index whole, so of the shared parts that the sandbox writes, only the latest is of use. */
static int read_shared(const char *path, bool is_sandboxs, struct buf *out)
{
    static char *latest;
    if (!is_sandboxs || layer_read(LAYER_STORE, path, GIT_MAX_INDEX_BYTES, out) < 0)
        return layer_read(LAYER_HOST, path, GIT_MAX_INDEX_BYTES, out);
    if (latest && !streq(latest, path))
        store_forget(latest);
    text_replace(&latest, xstrdup(path));
    return 0;
}

static int parse(const char *git_folder, struct slice bytes, bool is_sandboxs, struct loaded *ret)
{
    int hash_bytes = find_hash_bytes(git_folder);
    if (hash_bytes < 0)
        return hash_bytes;
    if (!git_index_parse(bytes, (size_t)hash_bytes, &ret->index))
        return -EBADMSG;
    ret->was_split = ret->index.link.len > 0;
    AUTO_FREE char *name = git_index_shared_name(&ret->index);
    if (!name)
        return 0;
    AUTO_FREE char *path = path_join(git_folder, name);
    int r = read_shared(path, is_sandboxs, &ret->shared);
    if (r < 0)
        return r;
    return git_index_join(&ret->index, buf_slice(&ret->shared)) ? 0 : -EBADMSG;
}

static bool is_hidden(const char *work_tree, const char *entry)
{
    if (!work_tree || !policy_hides_anything())
        return false;
    AUTO_FREE char *path = path_join(work_tree, entry);
    return policy_is_hidden(path);
}

static int file_like(struct slice contents, const struct stat *model)
{
    AUTO_CLOSE int file = memfd_create("index", MFD_CLOEXEC);
    if (file < 0)
        return negative_errno();
    int r = write_all(file, contents.data, contents.len);
    if (r < 0)
        return r;
    /* Git trusts only those entries that are older than the index itself. */
    if (fchmod(file, model->st_mode & 0777) < 0 ||
        futimens(file, (struct timespec[]){ model->st_atim, model->st_mtim }) < 0)
        return negative_errno();
    return take_fd(&file);
}

static int make_view(const char *path, struct stat *ret_host)
{
    CLEANUP(loaded_free) struct loaded loaded = { 0 };
    AUTO_CLOSE int host = layer_open(LAYER_HOST, path, O_RDONLY, 0);
    if (host < 0 || fstat(host, ret_host) < 0)
        return host < 0 ? host : negative_errno();
    AUTO_FREE char *git_folder = parent_of(path);
    if (read_whole(host, GIT_MAX_INDEX_BYTES, &loaded.bytes) < 0)
        return -ENODATA;
    if (!policy_hides_anything() && !git_index_may_have_fences(buf_slice(&loaded.bytes)))
        return -ENODATA;
    if (parse(git_folder, buf_slice(&loaded.bytes), false, &loaded) < 0)
        return -ENODATA;

    AUTO_FREE char *work_tree = policy_work_tree(git_folder);
    bool changed = false;
    for (struct git_entry *entry = loaded.index.entries; entry < loaded.index.entries + loaded.index.count; entry++) {
        changed = git_entry_unfence(entry) || changed;
        if (!entry->skip_worktree && entry->stage == 0 && is_hidden(work_tree, git_entry_path(&loaded.index, entry))) {
            entry->skip_worktree = true;
            changed = true;
        }
    }
    if (!changed)
        return -ENODATA;
    AUTO_BUF struct buf view = { 0 };
    git_index_write(&loaded.index, &view);
    return file_like(buf_slice(&view), ret_host);
}

static int make_excludes_view(const char *path, const struct stat *host)
{
    AUTO_BUF struct buf text = { 0 }, view = { 0 };
    int r = layer_read(LAYER_HOST, path, GIT_MAX_CONFIG_BYTES, &text);
    if (r < 0 && r != -ENOENT)
        return r == -EFBIG ? -ENODATA : r;
    if (!excludes_for_sandbox(path, buf_slice(&text), &view))
        return -ENODATA;
    return file_like(buf_slice(&view), host->st_mode ? host : &(struct stat){ .st_mode = 0644 });
}

int index_view_find(const char *path, const struct stat *host, bool is_excludes)
{
    static size_t next_to_go;
    struct view *view = views;
    while (view < views + REMEMBERED_VIEWS && !streq(view->path, path))
        view++;
    if (view == views + REMEMBERED_VIEWS)
        view = &views[next_to_go++ % REMEMBERED_VIEWS];
    else if (is_unchanged(&view->host, host))
        return view->file;

    struct stat st = *host;
    int file = is_excludes ? make_excludes_view(path, host) : make_view(path, &st);
    if (file < 0 && file != -ENODATA)
        return file;
    if (view->path)
        close_fd(&view->file);
    text_replace(&view->path, xstrdup(path));
    view->host = st;
    view->file = file;
    return file;
}

static int load_hosts(const char *path, struct loaded *ret)
{
    AUTO_FREE char *git_folder = parent_of(path);
    int r = layer_read(LAYER_HOST, path, GIT_MAX_INDEX_BYTES, &ret->bytes);
    return r < 0 ? r : parse(git_folder, buf_slice(&ret->bytes), false, ret);
}

/* Gives each hidden entry the flag that the user has for it. Returns whether that changed any. */
static bool restore_hidden(const char *path, const char *work_tree, struct git_index *index)
{
    if (!work_tree || !policy_hides_anything())
        return false;
    CLEANUP(loaded_free) struct loaded host = { 0 };
    AUTO_JSON json_t *skipped = json_object();
    bool has_host = load_hosts(path, &host) == 0, changed = false;
    for (size_t i = 0; has_host && i < host.index.count; i++)
        if (host.index.entries[i].skip_worktree)
            json_object_set_new_nocheck(skipped, git_entry_path(&host.index, &host.index.entries[i]), json_true());
    for (struct git_entry *entry = index->entries; entry < index->entries + index->count; entry++) {
        const char *name = git_entry_path(index, entry);
        if (entry->skip_worktree && !json_object_get(skipped, name) && is_hidden(work_tree, name)) {
            entry->skip_worktree = false;
            changed = true;
        }
    }
    return changed;
}

static bool has_contents(const char *work_tree, const char *entry)
{
    AUTO_FREE char *path = path_join(work_tree, entry);
    struct stat st = { 0 };
    return layer_stat(LAYER_HOST, path, &st) != -ENOENT && !(S_ISREG(st.st_mode) && st.st_size == 0);
}

/* `git add -f`, or a .gitignore that overrules info/exclude, would have the user's file tracked as an empty one. */
static bool would_empty_hidden(const char *path, const char *work_tree, const struct git_index *index)
{
    AUTO_JSON json_t *emptied = json_object();
    for (size_t i = 0; work_tree && policy_hides_anything() && i < index->count; i++) {
        const char *name = git_entry_path(index, &index->entries[i]);
        if (git_entry_is_empty(index, &index->entries[i]) && is_hidden(work_tree, name) &&
            has_contents(work_tree, name))
            json_object_set_new_nocheck(emptied, name, json_true());
    }
    CLEANUP(loaded_free) struct loaded host = { 0 };
    bool has_host = json_object_size(emptied) > 0 && load_hosts(path, &host) == 0;
    for (size_t i = 0; has_host && i < host.index.count; i++)
        if (git_entry_is_empty(&host.index, &host.index.entries[i]))
            json_object_del(emptied, git_entry_path(&host.index, &host.index.entries[i]));
    return json_object_size(emptied) > 0;
}

static bool fence_submodules(const char *work_tree, struct git_index *index, bool *ret_has_fences)
{
    bool changed = false;
    for (struct git_entry *entry = index->entries; entry < index->entries + index->count; entry++) {
        if (!git_entry_is_submodule(entry))
            continue;
        AUTO_FREE char *folder = work_tree ? path_join(work_tree, git_entry_path(index, entry)) : NULL;
        if (folder && policy_guards_submodule(folder))
            continue;
        changed = git_entry_fence(entry) || changed;
        *ret_has_fences = true;
    }
    return changed;
}

/* An entry for a whole folder can hold submodules that we do not see. */
static bool may_be_sparse(const char *path)
{
    CLEANUP(loaded_free) struct loaded host = { 0 };
    return load_hosts(path, &host) == 0 && host.index.is_sparse;
}

int index_view_for_host(const char *path, struct slice written, bool guards_git, struct buf *out, bool *ret_has_fences)
{
    AUTO_FREE char *git_folder = parent_of(path);
    CLEANUP(loaded_free) struct loaded loaded = { 0 };
    struct git_index *index = &loaded.index;
    int r = parse(git_folder, written, true, &loaded);
    if (r < 0)
        return r == -EBADMSG ? -EPERM : r;
    if (guards_git && (!git_index_has_safe_paths(index) || (index->is_sparse && !may_be_sparse(path))))
        return -EPERM;

    AUTO_FREE char *work_tree = policy_work_tree(git_folder);
    if (would_empty_hidden(path, work_tree, index))
        return -EPERM;
    bool changed = restore_hidden(path, work_tree, index);
    if (guards_git)
        changed = fence_submodules(work_tree, index, ret_has_fences) || changed;
    if (!changed && !loaded.was_split && !git_index_has_offsets(written, index->hash_bytes))
        return -ENODATA;
    git_index_write(index, out);
    return git_index_has_offsets(buf_slice(out), index->hash_bytes) ? -EPERM : 0;
}

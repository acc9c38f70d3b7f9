#include "sandbox/fork/files.h"

#include <signal.h>
#include <sys/file.h>
#include <sys/prctl.h>

#include "base/alloc.h"
#include "base/dirs.h"
#include "base/fs.h"
#include "base/process.h"
#include "caps/storage.h"
#include "isolate/stack.h"
#include "isolate/vm/disk.h"
#include "linux/tree_copy.h"
#include "sandbox/layout.h"
#include "sandbox/private/views.h"
#include "store/paths.h"

/* Copies that one child makes, with the rights over all of the sandbox's files. Paths are relative to the data folder. */
struct copies {
    struct idmap map;
    enum tree_copy_kind kind;
    struct strv from, to, names; /* for each copy, the two folders and the name in them */
};

static void copies_free(struct copies *copies)
{
    strv_free(&copies->from);
    strv_free(&copies->to);
    strv_free(&copies->names);
}

static void add_copy(struct copies *copies, const char *from, const char *to, const char *name)
{
    strv_add(&copies->from, from);
    strv_add(&copies->to, to);
    strv_add(&copies->names, name);
}

static int copy_one(const struct copies *copies, size_t index, struct error *err)
{
    AUTO_CLOSE int from = dir_open(DIR_DATA, copies->from.items[index], err);
    if (from < 0)
        return from;
    AUTO_CLOSE int to = dir_open(DIR_DATA, copies->to.items[index], err);
    if (to < 0)
        return to;
    /* The QEMU of a supervisor that was killed holds its disks for a moment longer. */
    const char *name = copies->names.items[index];
    AUTO_CLOSE int original = openat(from, name, O_RDONLY | O_NOFOLLOW | O_CLOEXEC);
    struct stat st;
    if (original >= 0 && fstat(original, &st) == 0 && S_ISREG(st.st_mode))
        flock(original, LOCK_SH);
    int r = tree_copy(copies->kind, from, to, name, err);
    if (r < 0)
        return r;
    bool is_last = index + 1 == copies->names.len;
    return is_last && syncfs(to) < 0 ? error_errno(err, "cannot write the copy to the disk") : 0;
}

static int copy_all(void *context, struct error *err)
{
    const struct copies *copies = context;
    int r = idmap_gain_rights(&copies->map, err);
    /* After the change of credentials, which would clear it. */
    prctl(PR_SET_PDEATHSIG, SIGKILL);
    for (size_t i = 0; r >= 0 && i < copies->names.len; i++)
        r = copy_one(copies, i, err);
    return r;
}

static int run_copies(const struct sandbox *source, struct copies *copies, struct error *err)
{
    if (copies->names.len == 0)
        return 0;
    int r = layout_map(source, &copies->map, err);
    return r < 0 ? r : run_forked(copy_all, copies, err);
}

static bool has_entry(const char *folder, const char *name)
{
    AUTO_FREE char *relative = path_join(folder, name);
    AUTO_FREE char *path = path_in_data(relative);
    return faccessat(AT_FDCWD, path, F_OK, AT_SYMLINK_NOFOLLOW) == 0 || errno != ENOENT;
}

/* Puts one layer in place of all but the lowest `kept`. Other sandboxes go on using the old ones. */
static int merge_layers(const struct sandbox *source, const char *owner, const struct strv *names, size_t kept,
                        struct error *err)
{
    AUTO_CLOSE int frozen = stack_lock(LOCK_SH, err);
    if (frozen < 0)
        return frozen;
    AUTO_FREE char *name = NULL;
    int r = stack_make_layer(frozen, &name, err);
    if (r < 0)
        return r;
    AUTO_FREE char *merged = path_join(FROZEN_FOLDER, name);
    CLEANUP(copies_free) struct copies copies = { .kind = TREE_COPY_LAYER };
    for (size_t i = names->len; i-- > kept;) {
        AUTO_FREE char *layer = path_join(FROZEN_FOLDER, names->items[i]);
        if (has_entry(layer, UPPER_FOLDER))
            add_copy(&copies, layer, merged, UPPER_FOLDER);
    }
    r = run_copies(source, &copies, err);
    if (r < 0)
        return error_wrap(err, r, "cannot merge the layers of earlier forks");
    AUTO_STRV struct strv shorter = { 0 };
    for (size_t i = 0; i < kept; i++)
        strv_add(&shorter, names->items[i]);
    strv_add(&shorter, name);
    return stack_write(owner, &shorter, err);
}

static int shorten_stack(const struct sandbox *source, const char *owner, size_t kept, struct error *err)
{
    /* This finds a layer that is lost, before a fork or a merge could pass over it. */
    AUTO_STRV struct strv names = { 0 }, folders = { 0 };
    int r = stack_list_folders(owner, &folders, err);
    if (r < 0)
        return r;
    r = stack_read(owner, &names, err);
    if (r < 0 || names.len < ISOLATE_MAX_FROZEN)
        return r;
    return merge_layers(source, owner, &names, kept, err);
}

static int freeze(const struct sandbox *source, const char *owner, size_t kept, struct error *err)
{
    /* First, so that a stack does not grow while its merge fails. */
    int r = shorten_stack(source, owner, kept, err);
    if (r < 0 || !has_entry(owner, OVERLAY_FOLDER))
        return r;
    return stack_freeze(owner, err);
}

int fork_files_freeze(const struct sandbox *source, struct error *err)
{
    AUTO_FREE char *root = path_of_root(source);
    int r = source->settings.isolation == ISOLATION_NS ? freeze(source, root, 0, err) : 0;
    if (r < 0)
        return r;
    AUTO_PRIVATE_VIEWS struct private_views views = PRIVATE_VIEWS_INIT;
    private_views_list(&source->settings, &views);
    LIST_EACH(view, &views.list) {
        /* The lowest layer is the copy of the host's folder, whose files have another owner than the rest. */
        AUTO_FREE char *owner = private_view_owner(source, view->folder);
        r = freeze(source, owner, 1, err);
        if (r < 0)
            return r;
    }
    return 0;
}

static int share_stack(const char *from, const char *to, struct error *err)
{
    AUTO_STRV struct strv names = { 0 };
    int r = stack_read(from, &names, err);
    if (r < 0)
        return r;
    AUTO_CLOSE int frozen = stack_lock(LOCK_SH, err);
    return frozen < 0 ? frozen : stack_write(to, &names, err);
}

static int share_root(const struct sandbox *source, const struct sandbox *fork, struct error *err)
{
    AUTO_FREE char *from = path_of_root(source), *to = path_of_root(fork);
    AUTO_CLOSE int root = dir_open(DIR_DATA, to, err);
    if (root < 0)
        return root;
    /* It reaches the disk with the next change to this folder: the stack, or a VM's disk. */
    if (has_entry(from, INSTALLED_FILE) && mknodat(root, INSTALLED_FILE, S_IFREG | 0600, 0) < 0)
        return error_errno(err, "cannot write %s/" INSTALLED_FILE, to);
    return share_stack(from, to, err);
}

static int share_views(const struct sandbox *source, const struct sandbox *fork, struct error *err)
{
    AUTO_PRIVATE_VIEWS struct private_views views = PRIVATE_VIEWS_INIT;
    private_views_list(&source->settings, &views);
    LIST_EACH(view, &views.list) {
        AUTO_FREE char *from = private_view_owner(source, view->folder), *to = private_view_owner(fork, view->folder);
        int r = share_stack(from, to, err);
        if (r < 0)
            return r;
    }
    return 0;
}

static void add_copy_if_present(struct copies *copies, const char *from, const char *to, const char *name)
{
    if (has_entry(from, name))
        add_copy(copies, from, to, name);
}

/* The hooks and settings of git that the sandbox has for itself. */
static void add_guards_stores(struct copies *copies, const char *from, const char *to)
{
    AUTO_FREE char *folder = path_in_data(from), *prefix = xasprintf(GUARD_FOLDER_FORMAT, "");
    AUTO_STRV struct strv names = { 0 };
    list_dir_at(AT_FDCWD, folder, &names);
    STRV_EACH(name, &names)
        if (after_prefix(name, prefix))
            add_copy(copies, from, to, name);
}

static int copy_the_rest(const struct sandbox *source, const struct sandbox *fork, struct error *err)
{
    CLEANUP(copies_free) struct copies copies = { .kind = TREE_COPY_EXACT };
    int r = storage_fork(source, fork, &copies.from, &copies.to, err);
    if (r < 0)
        return r;
    while (copies.names.len < copies.from.len)
        strv_add(&copies.names, VOLUME_DATA_FOLDER);

    AUTO_FREE char *root = path_of_root(source), *new_root = path_of_root(fork);
    add_copy_if_present(&copies, root, new_root, ROOT_DISK_FILE);
    AUTO_FREE char *folder = path_of_sandbox(source->id), *new_folder = path_of_sandbox(fork->id);
    add_copy_if_present(&copies, folder, new_folder, ENGINE_DISK_FILE);
    add_copy_if_present(&copies, folder, new_folder, CLONE_FOLDER);
    add_copy_if_present(&copies, folder, new_folder, CLONE_MOVED_FILE);
    add_guards_stores(&copies, folder, new_folder);
    return run_copies(source, &copies, err);
}

int fork_files_give(const struct sandbox *source, const struct sandbox *fork, struct error *err)
{
    int r = share_root(source, fork, err);
    if (r < 0)
        return r;
    r = share_views(source, fork, err);
    return r < 0 ? r : copy_the_rest(source, fork, err);
}

#include "sandbox/apply/state.h"

#include <sys/file.h>

#include "base/alloc.h"
#include "base/fs.h"
#include "isolate/stack.h"
#include "sandbox/apply/scan.h"
#include "sandbox/clone/contents.h"
#include "store/paths.h"
#include "tree/records.h"
#include "workspace/checkpoint_store.h"

const struct private_view *git_view_of(const struct private_views *views, const char *path)
{
    const struct private_view *found = NULL;
    LIST_EACH(view, &views->list)
        if (path_is_within(path, view->folder) && (!found || path_is_within(view->folder, found->folder)))
            found = view;
    return found;
}

const char *git_path_in_view(const struct private_view *view, const char *path)
{
    const char *rest = path + strlen(view->folder);
    return rest + (*rest == '/');
}

struct reader {
    json_t *state;
    const struct private_views *views;
    const struct private_view *view;
    char *git_dir;
    json_t *dir; /* null while the records are about nothing of interest */
};

static void set_text(json_t *object, const char *key, const char *text)
{
    json_object_set_new_nocheck(object, key, json_string_nocheck(text));
}

static void set_pointer(json_t *object, const char *key, const char *folder, const char *pointer)
{
    AUTO_FREE char *path = path_follow_text(folder, pointer);
    set_text(object, key, path);
}

/* git writes zeros where there is no object. */
static bool names_object(const char *text)
{
    return clone_is_object_id(text) && text[strspn(text, "0")] != '\0';
}

static void read_commit(json_t *dir, const char *id, const char *kind)
{
    json_t *commits = json_object_get(dir, "commits");
    if (names_object(id) && !streq(json_get_str(commits, id), "stash"))
        set_text(commits, id, streq(kind, "stash") ? "stash" : "detached");
}

/* These only copy another repository's refs, or serve a command that is under way. */
static bool is_work(const char *name)
{
    static const char *const prefixes[] = { "refs/remotes/", "refs/prefetch/", "refs/bisect/", "refs/rewritten/" };
    TABLE_EACH(prefix, prefixes)
        if (after_prefix(name, *prefix))
            return false;
    return true;
}

/* The first record of a name holds, as a loose ref does over a packed one. */
static void read_ref(json_t *dir, const char *name, const char *id)
{
    json_t *refs = json_object_get(dir, "refs");
    if (streq(name, "refs/stash"))
        read_commit(dir, id, "stash");
    else if (clone_is_ref_name(name) && is_work(name) && names_object(id) && !json_object_get(refs, name))
        set_text(refs, name, id);
}

static void read_head(json_t *dir, const char *head)
{
    if (names_object(head) || (after_prefix(head, "refs/heads/") && clone_is_ref_name(head)))
        set_text(dir, "head", head);
    read_commit(dir, head, "detached");
}

static void read_about_dir(const struct reader *reader, const char *kind, const char *first, const char *second)
{
    json_t *dir = reader->dir;
    if (streq(kind, "head")) {
        read_head(dir, first);
    } else if (streq(kind, "common") || streq(kind, "back")) {
        set_pointer(dir, kind, reader->git_dir, first);
    } else if (streq(kind, "ref")) {
        read_ref(dir, first, second);
    } else if (streq(kind, "commit")) {
        read_commit(dir, first, second);
    } else if (streq(kind, "shallow") && names_object(first)) {
        json_object_set_new(json_object_get(dir, "shallow"), first, json_true());
    } else if (streq(kind, "opaque")) {
        set_text(dir, "opaque", first);
        set_text(dir, "opaqueState", second);
    }
}

/* Null for a folder that is not this view's. */
static char *host_path(const struct reader *reader, const char *folder)
{
    AUTO_FREE char *path = path_follow_text(reader->view->folder, folder);
    return git_view_of(reader->views, path) == reader->view ? take_ptr(&path) : NULL;
}

static void begin_dir(struct reader *reader, const char *folder)
{
    text_replace(&reader->git_dir, host_path(reader, folder));
    reader->dir = NULL;
    if (!reader->git_dir)
        return;
    reader->dir = json_pack("{s:{}, s:{}, s:{}}", "refs", "commits", "shallow");
    json_object_set_new_nocheck(json_object_get(reader->state, "dirs"), reader->git_dir, reader->dir);
}

/* No work tree lies in a .git, so no repository is ever made in one of the host's. */
static void read_tree(const struct reader *reader, const char *folder, const char *pointer)
{
    AUTO_FREE char *tree = reader->view->is_repository ? NULL : host_path(reader, folder);
    AUTO_FREE char *closed = xasprintf("/%s/", folder);
    if (tree && !strcasestr(closed, "/.git/"))
        set_pointer(json_object_get(reader->state, "trees"), tree, tree, pointer);
}

json_t *git_state_new(void)
{
    return json_pack("{s:{}, s:{}}", "trees", "dirs");
}

void git_state_add(json_t *state, const struct private_views *views, const struct private_view *view,
                   struct slice records)
{
    struct reader reader = { .state = state, .views = views, .view = view };
    for (struct slice a, b, c; slice_take_field(&records, '\0', &a) && slice_take_field(&records, '\0', &b) &&
                               slice_take_field(&records, '\0', &c);) {
        AUTO_FREE char *kind = slice_dup(a), *first = slice_dup(b), *second = slice_dup(c);
        if (streq(kind, "dir"))
            begin_dir(&reader, first);
        else if (streq(kind, "tree"))
            read_tree(&reader, first, second);
        else if (reader.dir)
            read_about_dir(&reader, kind, first, second);
    }
    free(reader.git_dir);
}

/* The frozen copy of the host's folder, which is the lowest layer of the view. */
static int open_start(const struct sandbox *sandbox, const struct private_view *view, struct error *err)
{
    AUTO_FREE char *owner = private_view_owner(sandbox, view->folder);
    AUTO_STRV struct strv names = { 0 };
    int r = stack_read(owner, &names, err);
    if (r < 0)
        return r;
    if (names.len == 0)
        return error_set(err, -ENOENT, "the copy that the sandbox started from is gone");
    AUTO_FREE char *relative = xasprintf(FROZEN_FOLDER "/%s/" UPPER_FOLDER, names.items[0]);
    AUTO_FREE char *path = path_in_data(relative);
    int top = open_dir_at(AT_FDCWD, path);
    return top < 0 ? error_code(err, top, "cannot open %s", path) : top;
}

static int open_in(int top, const struct private_view *view, const char *path, int flags)
{
    AUTO_FREE char *relative = xasprintf("./%s", path + strlen(view->folder));
    return open_beneath(top, relative, flags & O_PATH ? flags : flags | O_NONBLOCK | O_NOCTTY);
}

int git_open_in_view(const struct private_views *views, const char *path, int flags)
{
    const struct private_view *view = git_view_of(views, path);
    return view ? open_in(view->fd, view, path, flags) : -ENOENT;
}

int git_open_at_start(const struct sandbox *sandbox, const struct private_views *views, const char *path, int flags)
{
    const struct private_view *view = git_view_of(views, path);
    AUTO_ERROR struct error ignored = { 0 };
    AUTO_CLOSE int top = view ? open_start(sandbox, view, &ignored) : -ENOENT;
    return top < 0 ? top : open_in(top, view, path, flags);
}

/* Returns the store that holds the view's VIEW_REFS. That has records, and `ret_name` gets its name there. */
static int open_store(const struct sandbox *sandbox, const char *folder, char **ret_name, struct error *err)
{
    AUTO_FREE char *view = checkpoint_view_name(sandbox->id, folder);
    *ret_name = view_file(view, VIEW_REFS);
    return checkpoint_store_open_for_view(folder, view, err);
}

/* Returns whether there are any. */
static int read_applied(const struct sandbox *sandbox, const char *folder, struct buf *records, struct error *err)
{
    AUTO_FREE char *name = NULL;
    AUTO_CLOSE int store = open_store(sandbox, folder, &name, err);
    if (store < 0)
        return store;
    int r = read_file_at(store, name, SCAN_MAX_BYTES, records);
    if (r < 0 && r != -ENOENT)
        return error_code(err, r, "cannot read what was applied to %s", folder);
    return r >= 0;
}

/* An apply is taken back through its workspace, and that holds for the workspace's git folder too. */
static int find_applied(const struct sandbox *sandbox, const struct private_view *view, struct buf *records,
                        struct error *err)
{
    LIST_EACH(workspace, &sandbox->settings.workspaces) {
        if (workspace->read_only || !streq(workspace->repository, view->folder))
            continue;
        AUTO_BUF struct buf its_records = { 0 };
        int r = read_applied(sandbox, workspace->path, &its_records, err);
        if (r <= 0)
            return r;
    }
    return read_applied(sandbox, view->folder, records, err);
}

static int load_past(const struct sandbox *sandbox, const struct private_views *views, const struct private_view *view,
                     struct git_states *states, struct error *err)
{
    AUTO_CLOSE int top = open_start(sandbox, view, err);
    if (top < 0)
        return top;
    AUTO_BUF struct buf start = { 0 }, applied = { 0 };
    int r = git_scan(top, view->is_repository, &start, err);
    if (r < 0)
        return r;
    git_state_add(states->start, views, view, buf_slice(&start));
    int was_applied = find_applied(sandbox, view, &applied, err);
    if (was_applied < 0)
        return was_applied;
    git_state_add(states->base, views, view, buf_slice(was_applied ? &applied : &start));
    return 0;
}

static int load_view(const struct sandbox *sandbox, const struct private_views *views, const struct private_view *view,
                     struct git_states *states, struct error *err)
{
    AUTO_BUF struct buf now = { 0 };
    int r = git_scan(view->fd, view->is_repository, &now, err);
    if (r < 0)
        return r;
    git_state_add(states->now, views, view, buf_slice(&now));
    json_array_append_new(states->scans, json_stringn_nocheck(buf_str(&now), now.len));
    return now.len == 0 ? 0 : load_past(sandbox, views, view, states, err);
}

int git_states_load(const struct sandbox *sandbox, const struct private_views *views, struct git_states *ret,
                    struct error *err)
{
    *ret = (struct git_states){ git_state_new(), git_state_new(), git_state_new(), json_array() };
    LIST_EACH(view, &views->list) {
        int r = load_view(sandbox, views, view, ret, err);
        if (r < 0)
            return error_wrap(err, r, "cannot read the repositories in the copy of %s", view->folder);
    }
    return 0;
}

static void add_record(struct buf *records, struct slice kind, struct slice first, struct slice second)
{
    const struct slice fields[] = { kind, first, second };
    TABLE_EACH(field, fields) {
        buf_add(records, field->data, field->len);
        buf_add_char(records, '\0');
    }
}

void git_states_withhold(struct git_states *states, const struct private_views *views, const char *git_dir,
                         const char *name, const char *value)
{
    const struct private_view *view = git_view_of(views, git_dir);
    json_t *scan = json_array_get(states->scans, (size_t)(view - views->list.items));
    bool is_head = streq(name, "HEAD"), is_its_dir = false;
    AUTO_BUF struct buf kept = { 0 };
    for (struct slice rest = { json_string_value(scan), json_string_length(scan) }, kind, first, second;
         slice_take_field(&rest, '\0', &kind) && slice_take_field(&rest, '\0', &first) &&
         slice_take_field(&rest, '\0', &second);) {
        if (is_its_dir && (is_head ? slice_is(kind, "head") : slice_is(kind, "ref") && slice_is(first, name)))
            continue;
        add_record(&kept, kind, first, second);
        if (!slice_is(kind, "dir"))
            continue;
        AUTO_FREE char *folder = slice_dup(first), *path = path_follow_text(view->folder, folder);
        is_its_dir = streq(path, git_dir);
        if (is_its_dir && value && is_head)
            add_record(&kept, slice_of("head"), slice_of(value), slice_of("-"));
        else if (is_its_dir && value)
            add_record(&kept, slice_of("ref"), slice_of(name), slice_of(value));
    }
    json_string_setn_nocheck(scan, buf_str(&kept), kept.len);
}

int git_states_mark_applied(const struct sandbox *sandbox, const struct private_views *views,
                            const struct git_states *states, struct error *err)
{
    if (json_equal(states->now, states->base))
        return 0;
    LIST_EACH(view, &views->list) {
        AUTO_FREE char *name = NULL;
        AUTO_CLOSE int store = open_store(sandbox, view->folder, &name, err);
        if (store < 0)
            return store;
        const json_t *scan = json_array_get(states->scans, view_index);
        struct slice records = { json_string_value(scan), json_string_length(scan) };
        int r = TEMP_FAILURE_RETRY(flock(store, LOCK_EX)) < 0 ? negative_errno()
                                                              : replace_file_at(store, name, records, 0600, true);
        if (r < 0)
            return error_code(err, r, "cannot note what was applied to %s", view->folder);
    }
    return 0;
}

int git_states_mark_present(const struct sandbox *sandbox, const struct private_views *views, struct error *err)
{
    AUTO_GIT_STATES struct git_states states = { 0 };
    int r = git_states_load(sandbox, views, &states, err);
    return r < 0 ? r : git_states_mark_applied(sandbox, views, &states, err);
}

void git_states_free(struct git_states *states)
{
    json_decref(states->now);
    json_decref(states->start);
    json_decref(states->base);
    json_decref(states->scans);
}

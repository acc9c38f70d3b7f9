#include "tree/helper/undo_git.h"

#include <limits.h>

#include "base/alloc.h"
#include "base/fs.h"
#include "git/config.h"
#include "git/control.h"
#include "tree/helper/trees.h"
#include "tree/objects.h"

enum {
    MAX_PACKED_REFS_BYTES = 256 << 20,
    MAX_SPARED_REFS = 2000, /* each copies its folder. More than these come from a fetch, which can be repeated */
};

struct adjusting {
    struct session *session;
    const json_t *record;
    const struct node *have, *want;
    struct buf path;
    int failure;

    json_t *packed_now, *packed_then; /* of the git folder at `path` */
    size_t spared_refs;
};

static char *joined(const char *folder, const char *name)
{
    return xasprintf("%s%s%s", folder, *folder ? "/" : "", name);
}

static void put_text(struct adjusting *state, const char *path, struct slice text, uint16_t mode)
{
    struct node file = { .kind = NODE_FILE, .mode = mode, .size = text.len, .has_hash = true };
    int r = object_put(session_is_dry(state->session) ? -1 : state->session->objects, text, &file.hash);
    state->failure = MIN(state->failure, r);
    state->want = tree_put(state->want, path, &file, state->have);
}

/* All that is there now, and from `then` what is missing. */
static const struct node *union_of(const struct node *now, const struct node *then)
{
    if (!node_is_folder(now) || !node_is_folder(then) || now->omitted || then->omitted || node_same(now, then))
        return now ?: then;
    AUTO_FREE const struct node **children =
        xcalloc(now->child_count + then->child_count + 1, sizeof(const struct node *));
    size_t count = 0;
    for (struct side_by_side walk = { { now, then } }; side_by_side_next(&walk);)
        children[count++] = union_of(walk.children[0], walk.children[1]);
    return node_new_folder(now, children, count);
}

/* `name` is in the git folder at `state->path`, here and below. */
static void spare(struct adjusting *state, const char *name)
{
    AUTO_FREE char *path = joined(buf_str(&state->path), name);
    const struct node *both = union_of(node_at(state->have, path), node_at(state->want, path));
    state->want = tree_put(state->want, path, both, state->have);
}

static char *read_text(const struct adjusting *state, const char *name, size_t limit)
{
    AUTO_FREE char *path = joined(buf_str(&state->path), name);
    const struct node *leaf = node_as_leaf(node_at(state->have, path));
    AUTO_BUF struct buf text = { 0 };
    if (!leaf || trees_read_leaf(state->session->folder, path, leaf, limit, &text) < 0)
        return xstrdup("");
    return slice_dup(slice_trim(buf_slice(&text)));
}

/* It becomes a path, and a sandbox may have written it. */
static bool is_sound_ref(const char *ref)
{
    return after_prefix(ref, "refs/") && !strstr(ref, "/.") && !strstr(ref, "//") && ref[strlen(ref) - 1] != '/' &&
           strlen(ref) <= NAME_MAX;
}

/* {ref: id} */
static json_t *parse_packed_refs(struct slice text)
{
    json_t *refs = json_object();
    for (struct slice line, id; slice_take_field(&text, '\n', &line);) {
        AUTO_FREE char *ref = slice_take_field(&line, ' ', &id) ? slice_dup(line) : NULL;
        if (ref && is_sound_ref(ref))
            json_object_set_new_nocheck(refs, ref, json_stringn_nocheck(id.data, id.len));
    }
    return refs;
}

static void read_packed_refs(struct adjusting *state)
{
    AUTO_FREE char *now = read_text(state, "packed-refs", MAX_PACKED_REFS_BYTES),
                   *path = joined(buf_str(&state->path), "packed-refs");
    const struct node *wanted = node_as_leaf(node_at(state->want, path));
    AUTO_BUF struct buf then = { 0 };
    if (wanted)
        object_read(state->session->objects, &wanted->hash, MAX_PACKED_REFS_BYTES, &then);
    state->packed_now = parse_packed_refs(slice_of(now));
    state->packed_then = parse_packed_refs(buf_slice(&then));
}

/* The file of packed refs goes back, so a ref that has moved into it since gets a file of its own. */
static void spare_ref(struct adjusting *state, const char *ref)
{
    AUTO_FREE char *log = xasprintf("logs/%s", ref), *path = joined(buf_str(&state->path), ref);
    const char *packed = json_get_str(state->packed_now, ref);
    spare(state, log);
    if (node_at(state->have, path)) {
        spare(state, ref);
    } else if (packed && (node_at(state->want, path) || !streq(packed, json_get_str(state->packed_then, ref)))) {
        AUTO_FREE char *text = xasprintf("%s\n", packed);
        put_text(state, path, slice_of(text), 0644);
    }
}

static void spare_if_new(struct adjusting *state, const char *ref)
{
    AUTO_FREE char *path = joined(buf_str(&state->path), ref);
    if (!node_at(state->want, path) && !json_object_get(state->packed_then, ref) &&
        state->spared_refs++ < MAX_SPARED_REFS)
        spare_ref(state, ref);
}

static void spare_new_loose_refs(struct adjusting *state, const struct node *node, struct buf *ref)
{
    size_t above = path_enter(ref, node->name);
    if (node->kind != NODE_FOLDER)
        spare_if_new(state, ref->data);
    NODE_EACH(child, node)
    spare_new_loose_refs(state, child, ref);
    path_leave(ref, above);
}

/* All work trees share the refs, and nothing tells in which one a branch, a tag or a stash was made. */
static void spare_new_refs(struct adjusting *state, const struct node *git_folder)
{
    AUTO_BUF struct buf ref = { 0 };
    const struct node *loose = node_child(git_folder, "refs");
    if (loose)
        spare_new_loose_refs(state, loose, &ref);
    JSON_EACH_KEY(name, id, state->packed_now)
        spare_if_new(state, name);
    spare_ref(state, "refs/stash");
}

static void spare_branch_of(struct adjusting *state, const char *head_name)
{
    AUTO_FREE char *head = read_text(state, head_name, PATH_MAX);
    const char *ref = after_prefix(head, "ref: ");
    if (ref && is_sound_ref(ref))
        spare_ref(state, ref);
}

static void spare_main_work_tree(struct adjusting *state, const struct node *git_folder)
{
    NODE_EACH(child, git_folder)
    if (child->kind != NODE_FOLDER && !streq(child->name, "packed-refs"))
        spare(state, child->name);
    static const char *const its_own[] = { "logs/HEAD", "modules", "rebase-apply", "rebase-merge", "sequencer" };
    TABLE_EACH(name, its_own)
        spare(state, *name);
    spare_branch_of(state, "HEAD");
}

enum work_tree_place {
    WORK_TREE_GONE, /* or only ever in a sandbox's own root */
    WORK_TREE_HERE,
    WORK_TREE_ELSEWHERE,
};

static enum work_tree_place place_of(const struct adjusting *state, const char *name)
{
    AUTO_FREE char *pointer_name = xasprintf("worktrees/%s/gitdir", name);
    AUTO_FREE char *pointer = read_text(state, pointer_name, PATH_MAX);
    if (pointer[0] != '/')
        return *pointer ? WORK_TREE_ELSEWHERE : WORK_TREE_GONE;
    if (path_is_within(pointer, json_get_text(state->session->request, "workspace")))
        return WORK_TREE_HERE;
    struct stat st;
    return lstat(pointer, &st) == 0 || errno != ENOENT ? WORK_TREE_ELSEWHERE : WORK_TREE_GONE;
}

static void spare_other_work_trees(struct adjusting *state, const struct node *git_folder)
{
    /* A git folder that is shared apart from the workspace is a submodule's, or else that of another work tree. */
    AUTO_FREE char *config = read_text(state, "config", GIT_MAX_CONFIG_BYTES);
    AUTO_JSON json_t *settings = git_config_parse(slice_of(config));
    const json_t *request = state->session->request;
    bool is_apart = state->path.len == 0 && !streq(json_get_str(request, "workspace"), json_get_str(request, "path"));
    bool has_others = is_apart && !git_config_last(settings, "core.worktree");
    read_packed_refs(state);
    if (has_others)
        spare_main_work_tree(state, git_folder);

    const struct node *records = node_child(git_folder, "worktrees");
    for (size_t i = 0; records && i < records->child_count; i++) {
        const char *name = records->children[i].name;
        if (place_of(state, name) != WORK_TREE_ELSEWHERE)
            continue;
        AUTO_FREE char *record = xasprintf("worktrees/%s", name), *head = xasprintf("%s/HEAD", record);
        spare(state, record);
        spare_branch_of(state, head);
        has_others = true;
    }
    if (has_others) {
        spare(state, "objects");
        spare(state, "lfs");
        spare_new_refs(state, git_folder);
    }
    json_decref(take_ptr(&state->packed_now));
    json_decref(take_ptr(&state->packed_then));
}

/* Whether it was there at a time when no sandbox ran. */
static bool is_users(const struct adjusting *state, const struct node *file)
{
    const json_t *records = state->session->records;
    for (size_t i = json_array_size(records); i-- > 0;) {
        const json_t *record = json_array_get(records, i);
        AUTO_ERROR struct error ignored = { 0 };
        const struct node *tree = NULL;
        if (json_get_bool(record, "settled") && !json_get_str(record, "view") &&
            trees_load(state->session, json_get_str(record, "tree"), state->have, &tree, &ignored) == 0 &&
            node_same(node_at(tree, state->path.data), file))
            return true;
    }
    return false;
}

static void disarm_file(struct adjusting *state, const char *name, const struct node *have, const struct node *want)
{
    const char *path = state->path.data;
    AUTO_BUF struct buf text = { 0 }, harmless = { 0 };
    bool has_form = want->kind == NODE_FILE &&
                    object_read(state->session->objects, &want->hash, GIT_MAX_CONFIG_BYTES, &text) == 0 &&
                    git_harmless_form(name, buf_slice(&text), &harmless);
    if ((has_form && slice_equal(buf_slice(&text), buf_slice(&harmless))) || is_users(state, want))
        return;
    AUTO_FREE char *aside = xasprintf("%s" GIT_DISARMED_SUFFIX, path);
    state->want = tree_put(state->want, path, have, NULL);
    if (!have && has_form)
        put_text(state, path, buf_slice(&harmless), want->mode);
    if (!node_at(state->want, aside))
        state->want = tree_put(state->want, aside, want, NULL);
    json_array_append_new(json_object_get(state->session->result, "disarmed"), path_as_json(path, true));
}

/* `git_start` is where the part of the path within the outermost git folder begins, or SIZE_MAX outside one. */
static void adjust(struct adjusting *state, const struct node *have, const struct node *want, size_t git_start)
{
    if (!want || want->omitted || node_same(have, want))
        return;
    if (want->kind != NODE_FOLDER) {
        const char *name = git_start == SIZE_MAX ? NULL : state->path.data + git_start;
        /* A link in the place of the hooks' folder leads to hooks. */
        bool is_control = name && (git_is_control_file(name) || want->kind == NODE_LINK);
        if (is_control && !json_get_bool(state->record, "settled"))
            disarm_file(state, name, have, want);
        return;
    }
    if (name_is_dot_git(want->name) || node_is_git_folder(want)) {
        git_start = MIN(git_start, state->path.len + (state->path.len > 0));
        if (node_is_folder(have) && !node_child(want, "commondir") && state->session->paths.len == 0)
            spare_other_work_trees(state, have);
        want = node_at(state->want, buf_str(&state->path));
    }
    NODE_EACH(child, want)
    {
        size_t above = path_enter(&state->path, child->name);
        adjust(state, node_child(have, child->name), child, git_start);
        path_leave(&state->path, above);
    }
}

int undo_git_adjust(struct session *session, const json_t *record, const struct node *have, const struct node **want,
                    struct error *err)
{
    struct adjusting state = { session, record, have, *want };
    json_object_set_new(session->result, "disarmed", json_array());
    adjust(&state, have, *want, SIZE_MAX);
    buf_free(&state.path);
    *want = state.want;
    return state.failure < 0 ? error_code(err, state.failure, "cannot store the files") : 0;
}

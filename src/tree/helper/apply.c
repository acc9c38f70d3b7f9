#include "base/alloc.h"
#include "base/fs.h"
#include "tree/helper/committed.h"
#include "tree/helper/left_out.h"
#include "tree/helper/operations.h"
#include "tree/helper/patch.h"
#include "tree/helper/trees.h"
#include "tree/listing.h"
#include "tree/merge.h"
#include "tree/objects.h"
#include "tree/records.h"
#include "tree/write.h"

struct applying {
    struct reading view, host;
    struct held_rules held;
    struct merge merge;
};

static void applying_free(struct applying *state)
{
    strv_free(&state->held.paths);
    json_decref((json_t *)state->merge.unfinished);
    json_decref(state->merge.conflicts);
    json_decref(state->merge.skipped);
    json_decref(state->merge.merged_texts);
}

/* Git's index changes whenever git runs, so only the files count. */
static void add_to_state(struct buf *state, const struct node *node)
{
    buf_printf(state, "%u %o %s/", node->kind, node->mode, node->name);
    if (node->kind != NODE_FOLDER && !node->omitted)
        buf_add(state, &node->hash, sizeof node->hash);
    NODE_EACH(child, node)
    if (!name_is_dot_git(child->name))
        add_to_state(state, child);
    buf_add_char(state, '\0');
}

/* What the user has approved must be what is applied. */
static int check_state(struct session *session, const struct node *view, struct error *err)
{
    AUTO_BUF struct buf state = { 0 };
    add_to_state(&state, view);
    struct hash hash = hash_of(buf_slice(&state));
    struct object_name name = object_name_of(&hash);
    json_object_set_new(session->result, "state", json_string(object_hex(&name)));
    const char *expected = json_get_str(session->request, "expected");
    if (expected && !streq(expected, object_hex(&name)))
        return error_set(err, -EAGAIN, "the sandbox has changed its files meanwhile; try again");
    return 0;
}

/* Both sides are stored even for a dry run, since texts are merged from the store. */
static int read_sides(struct session *session, struct applying *state, struct error *err)
{
    struct merge *merge = &state->merge;
    int r = trees_load_base(session, session->view_name, &merge->base, err);
    if (r < 0)
        return r;
    state->view = (struct reading){ .of_view = true, .stores = true, .covers_paths = true };
    r = trees_read(session, &state->view, err);
    if (r < 0)
        return r;
    merge->sandbox = state->view.top;
    r = trees_check_paths(session, merge->base, merge->sandbox, err);
    if (r < 0)
        return r;
    /* All that may be overwritten must go into the checkpoint, however large it is. */
    state->host = (struct reading){ .stores = true, .covers_paths = true };
    state->host.cover = tree_of_differences(merge->base, merge->sandbox);
    r = trees_read(session, &state->host, err);
    if (r < 0)
        return r;
    merge->host = state->host.top;
    struct three_trees trees = { merge->base, merge->host, merge->sandbox };
    merge->sandbox = left_out_drop_shown(trees, merge->sandbox);
    merge->base = left_out_complete_base(session, trees);
    return check_state(session, merge->sandbox, err);
}

static json_t *read_unfinished(const struct session *session)
{
    AUTO_FREE char *path = view_file(session->view_name, VIEW_MERGING);
    AUTO_BUF struct buf text = { 0 };
    read_file_at(session->store, path, SIZE_MAX / 2, &text);
    return json_loads(buf_str(&text), 0, NULL);
}

static int merge_sides(struct session *session, struct applying *state, struct error *err)
{
    struct merge *merge = &state->merge;
    state->held = (struct held_rules){ .trees = { merge->base, merge->host, merge->sandbox } };
    trees_find_held(session, merge->host, &state->held);
    AUTO_CHANGES struct changes changes = { 0 };
    changes_find(&(struct comparison){ merge->base, merge->sandbox, &session->paths, &state->held, merge->host },
                 &changes);
    trees_report(session, &changes);

    merge->paths = &session->paths;
    merge->held = json_get_bool(session->request, "includeHeld") ? NULL : &state->held;
    merge->objects = session->objects;
    merge->merge_text = patch_merge_text;
    merge->unfinished = read_unfinished(session);
    merge->conflicts = json_array();
    merge->skipped = json_array();
    merge->merged_texts = json_object();
    int r = tree_merge(merge);
    json_object_set(session->result, "conflicts", merge->conflicts);
    json_object_set(session->result, "skipped", merge->skipped);
    return r < 0 ? error_code(err, r, "cannot merge the files") : 0;
}

static int note_merged_texts(const struct session *session, const struct merge *merge, struct error *err)
{
    if (json_object_size(merge->merged_texts) == 0)
        return 0;
    json_object_update_missing(merge->merged_texts, (json_t *)merge->unfinished);
    AUTO_FREE char *path = view_file(session->view_name, VIEW_MERGING), *text = json_canonical(merge->merged_texts);
    int r = replace_file_at(session->store, path, slice_of(text), 0600, false);
    return r < 0 ? error_code(err, r, "cannot note the merge") : 0;
}

static int write_to_host(struct session *session, const struct applying *state, struct error *err)
{
    const struct merge *merge = &state->merge;
    /* A checkpoint here would be the one that `undo` goes back to, in place of the apply before. */
    struct hash name;
    if (json_get_bool(session->request, "idle") && tree_seal(session->objects, merge->result, &name) == 0 &&
        hash_equal(&name, &state->host.name))
        return 0;
    int r = note_merged_texts(session, merge, err);
    if (r < 0)
        return r;
    r = trees_record_durably(session, &state->host, err);
    if (r < 0)
        return r;
    r = tree_write(&(struct writing){ session->folder, session->objects, merge->host, merge->result, session->view },
                   err);
    if (r < 0)
        return r;
    /* Once the base has moved, `rm` lets the sandbox's copy go. */
    AUTO_CLOSE int folder = open_dir_at(session->folder, ".");
    return syncfs(folder) < 0 ? error_errno(err, "cannot write the files out") : 0;
}

int operation_apply(struct session *session, struct error *err)
{
    CLEANUP(applying_free) struct applying state = { 0 };
    int r = read_sides(session, &state, err);
    if (r < 0)
        return r;
    r = committed_settle(session, state.merge.sandbox, &state.merge.base, err);
    if (r < 0)
        return r;
    r = merge_sides(session, &state, err);
    if (r < 0 || session_is_dry(session) || json_array_size(state.merge.conflicts) > 0)
        return r;
    r = write_to_host(session, &state, err);
    if (r < 0)
        return r;
    r = trees_store_base(session, session->view_name, state.merge.new_base, err);
    if (r < 0)
        return r;
    AUTO_FREE char *merging = view_file(session->view_name, VIEW_MERGING);
    unlinkat(session->store, merging, 0);
    return 0;
}

#include "workspace/checkpoint_call.h"

#include <signal.h>
#include <sys/mman.h>

#include "base/alloc.h"
#include "base/fs.h"
#include "base/process.h"
#include "base/text.h"
#include "base/ui.h"
#include "control/control.h"
#include "kit/formats.h"
#include "store/paths.h"
#include "tree/protocol.h"
#include "workspace/checkpoint_store.h"
#include "workspace/held_paths.h"
#include "workspace/workspace.h"

#define USUAL_LIMIT "4g"

enum {
    SILENT_MS = 2000
};

static json_t *encode_paths(const struct strv *paths)
{
    json_t *list = json_array();
    for (size_t i = 0; paths && i < paths->len; i++) {
        AUTO_BUF struct buf encoded = { 0 };
        for (const char *c = paths->items[i]; *c; c++)
            buf_printf(&encoded, "%%%02x", (unsigned char)*c);
        json_array_append_new(list, json_string(buf_str(&encoded)));
    }
    return list;
}

/* A shared home holds the store itself, and secrets that must not be copied. */
static json_t *own_state_in(const char *folder)
{
    AUTO_STRV struct strv states = { 0 }, within = { 0 };
    workspaces_state_folders(&states);
    STRV_EACH(state, &states) {
        AUTO_FREE char *real = path_resolve(state);
        const char *below = after_prefix(real, folder);
        if (below && *below == '/')
            strv_add(&within, below + 1);
    }
    return encode_paths(&within);
}

static int complete_request(const struct checkpoint_call *call, const char *view, struct error *err)
{
    const char *setting = env_nonempty(ENV_KITBOX_CHECKPOINT_LIMIT) ?: USUAL_LIMIT;
    uint64_t limit;
    if (!size_in_bytes(setting, &limit) || limit == 0 || limit > INT64_MAX / 4)
        return error_set(err, -EINVAL, "KITBOX_CHECKPOINT_LIMIT must be a size such as 10g, not '%s'", setting);
    AUTO_BUF struct buf boot = { 0 };
    read_file_at(AT_FDCWD, "/proc/sys/kernel/random/boot_id", 64, &boot);
    json_object_update_new(call->request, json_pack("{s:s, s:s*, s:I, s:s, s:b, s:o, s:o, s:[]}", "path", call->folder,
                                                    "view", view, "limit", (json_int_t)limit, "boot", buf_str(&boot),
                                                    "asRoot", geteuid() == 0, "paths", encode_paths(call->paths),
                                                    "ownState", own_state_in(call->folder), "fds"));
    return 0;
}

static bool op_is(const struct checkpoint_call *call, const char *op)
{
    return streq(json_get_str(call->request, "op"), op);
}

static int open_store(const struct checkpoint_call *call, const char *view, struct error *err)
{
    if (view && !op_is(call, "begin"))
        return checkpoint_store_open_for_view(call->folder, view, err);
    return checkpoint_store_open(call->folder, op_is(call, "take") || op_is(call, "begin"), err);
}

/* It is opened without links, because a sandbox that had the folder above could have left one in its place. */
static int open_folder(const struct checkpoint_call *call, int *ret, struct error *err)
{
    if (op_is(call, "expire"))
        return 0;
    int folder = open_without_links(call->folder, O_PATH | O_DIRECTORY);
    bool may_be_gone = op_is(call, "list") || op_is(call, "diff") || (call->sandbox_id && op_is(call, "take"));
    if (folder == -ENOENT && may_be_gone)
        return 0;
    if (folder == -ELOOP)
        return error_set(err, folder, "%s now leads through a symbolic link; put the folder back", call->folder);
    if (folder < 0)
        return error_code(err, folder, "cannot open %s", call->folder);
    *ret = folder;
    return 0;
}

static bool names_held_files(const struct checkpoint_call *call)
{
    if (op_is(call, "take"))
        return json_object_get(call->request, "since") != NULL;
    return !op_is(call, "begin") && !op_is(call, "undo") && !op_is(call, "base");
}

static void add_held_paths(const struct checkpoint_call *call, int store)
{
    AUTO_STRV struct strv paths = { 0 };
    held_paths_find(call->folder, store, &paths);
    json_object_set_new(call->request, "held", encode_paths(&paths));
}

static void add_fd(json_t *request, struct message_fds *fds, const char *name, int fd)
{
    if (fd <= 0)
        return;
    json_array_append_new(json_object_get(request, "fds"), json_string(name));
    fds->fd[fds->count++] = fd;
}

static int send_request(const struct checkpoint_call *call, struct checkpoint_job *job, struct error *err)
{
    AUTO_FREE char *view = call->sandbox_id ? checkpoint_view_name(call->sandbox_id, call->folder) : NULL;
    int r = complete_request(call, view, err);
    if (r < 0)
        return r;
    AUTO_CLOSE int folder = -1;
    r = open_folder(call, &folder, err);
    if (r < 0)
        return r;
    AUTO_CLOSE int store = call->store > 0 ? -1 : open_store(call, view, err);
    if (call->store <= 0 && store < 0)
        return store;
    if (folder >= 0 && names_held_files(call))
        add_held_paths(call, MAX(store, call->store));
    job->result = memfd_create("result", MFD_CLOEXEC);
    if (job->result < 0)
        return error_errno(err, "cannot make a file in memory");

    struct message_fds fds = { 0 };
    add_fd(call->request, &fds, "store", MAX(store, call->store));
    add_fd(call->request, &fds, "result", job->result);
    add_fd(call->request, &fds, "folder", folder);
    add_fd(call->request, &fds, "view", call->sandbox_id ? call->view : -1);
    add_fd(call->request, &fds, "layer", call->layer);
    add_fd(call->request, &fds, "text", call->text);
    r = message_send(job->channel, call->request, &fds);
    return r < 0 ? error_code(err, r, "cannot reach the program that keeps checkpoints") : 0;
}

int checkpoint_job_start(const struct checkpoint_call *call, struct checkpoint_job *ret, struct error *err)
{
    UNUSED AUTO_JSON json_t *request = call->request;
    /* The helper comes first, so that it is loaded while the request is made. */
    const char *program = op_is(call, "diff") || op_is(call, "apply") ? DIFF_PROGRAM : CHECKPOINT_PROGRAM;
    *ret = (struct checkpoint_job){ .result = -1 };
    ret->channel = spawn_helper(program, STDERR_FILENO, false, &ret->pid, err);
    int r = ret->channel < 0 ? ret->channel : send_request(call, ret, err);
    if (r < 0)
        checkpoint_job_end(ret);
    return r;
}

void checkpoint_job_end(struct checkpoint_job *job)
{
    if (job->pid > 0) {
        kill(job->pid, SIGKILL);
        spawn_wait(job->pid);
    }
    job->pid = 0;
    close_fd(&job->channel);
    close_fd(&job->result);
}

static int read_result(int file, json_t **ret, struct error *err)
{
    AUTO_BUF struct buf text = { 0 };
    int r = lseek(file, 0, SEEK_SET) < 0 ? negative_errno() : read_all(file, SIZE_MAX / 2, &text);
    json_t *result = r < 0 ? NULL : json_loadb(buf_str(&text), text.len, 0, NULL);
    if (!result)
        return error_set(err, -EPROTO, "cannot read the result of the program that keeps checkpoints");
    *ret = result;
    return 0;
}

int checkpoint_job_finish(struct checkpoint_job *job, json_t **ret, struct error *err)
{
    int r = message_receive_reply(job->channel, "the program that keeps checkpoints", NULL, NULL, err);
    if (r >= 0 && ret)
        r = read_result(job->result, ret, err);
    checkpoint_job_end(job);
    return r;
}

int checkpoint_call(const struct checkpoint_call *call, json_t **ret, struct error *err)
{
    bool copies = op_is(call, "take") || op_is(call, "begin");
    struct checkpoint_job job;
    int r = checkpoint_job_start(call, &job, err);
    if (r < 0)
        return r;
    if (copies && wait_until_readable(job.channel, monotonic_ms() + SILENT_MS) == -ETIMEDOUT)
        ui_progress("taking a checkpoint of %s", call->folder);
    return checkpoint_job_finish(&job, ret, err);
}

json_t *checkpoint_new_record(const char *kind, int64_t time_ms, const struct sandbox *sandbox)
{
    return json_pack("{s:s, s:I, s:b, s:s*, s:s*}", "kind", kind, "time", (json_int_t)time_ms, "settled", false,
                     "sandbox", sandbox ? sandbox->name : NULL, "sandboxId", sandbox ? sandbox->id : NULL);
}

static bool overlaps(const char *a, const char *b)
{
    return a && (path_is_within(a, b) || path_is_within(b, a));
}

static bool may_be_writing(const char *id, const char *folder)
{
    if (!control_is_running(&(struct sandbox){ .id = (char *)id }))
        return false;
    AUTO_ERROR struct error ignored = { 0 };
    AUTO_SANDBOX struct sandbox sandbox = { 0 };
    if (sandbox_load_settings(id, &sandbox, &ignored) < 0 || sandbox.settings_are_lost)
        return true;
    LIST_EACH(workspace, &sandbox.settings.workspaces) {
        if (workspace->read_only || sandbox.settings.is_private ||
            settings_clone_workspace(&sandbox.settings, workspace_index))
            continue;
        if (overlaps(workspace->path, folder) || overlaps(workspace->repository, folder))
            return true;
    }
    return false;
}

void checkpoint_note_settled(json_t *record, const char *folder, const char *except)
{
    AUTO_FREE char *all = path_in_data(SANDBOXES_FOLDER);
    AUTO_STRV struct strv ids = { 0 };
    int r = list_dir_at(AT_FDCWD, all, &ids);
    bool is_settled = r >= 0 || r == -ENOENT;
    STRV_EACH(id, &ids)
        is_settled = is_settled && (streq(id, except) || !may_be_writing(id, folder));
    json_object_set_new(record, "settled", json_boolean(is_settled));
}

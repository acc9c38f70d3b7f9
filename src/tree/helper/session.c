#include "tree/helper/session.h"

#include <signal.h>
#include <sys/file.h>
#include <sys/prctl.h>

#include "base/alloc.h"
#include "base/fs.h"
#include "base/message.h"
#include "base/process.h"
#include "base/text.h"
#include "tree/helper/confine.h"
#include "tree/records.h"

static int fd_named(const json_t *request, const struct message_fds *fds, const char *name)
{
    JSON_EACH(each, json_object_get(request, "fds"))
        if (each_index < fds->count && streq(json_string_value(each), name))
            return fds->fd[each_index];
    return -1;
}

static void decode_paths(const json_t *list, struct strv *paths)
{
    JSON_EACH(each, list) {
        struct buf path = { 0 };
        text_percent_decode(slice_of(json_string_value(each) ?: ""), false, &path);
        strv_add_owned(paths, buf_take(&path));
    }
    strv_sort_unique(paths);
}

static int confine(const struct session *session, const struct operation_row *row, struct error *err)
{
    bool writes = row->writes && !session_is_dry(session);
    bool writes_view = writes && session->view_name && !row->writes_host_from_view;
    const struct reachable_folder folders[] = {
        { session->store, true },
        { session->layer, true },
        { session->folder, writes && !writes_view },
        { session->view, writes_view },
    };
    return confine_to_folders(folders, ARRAY_LEN(folders), err);
}

static int open_store(struct session *session, struct error *err)
{
    session->lock = open_dir_at(session->store, ".");
    struct stat st;
    if (session->lock < 0 || TEMP_FAILURE_RETRY(flock(session->lock, LOCK_EX)) < 0 || fstat(session->lock, &st) < 0)
        return error_errno(err, "cannot lock the checkpoints");
    if (st.st_nlink == 0)
        return error_set(err, -ENOENT, "the checkpoints have just been removed; try again");
    static const char *const parts[] = { STORE_OBJECTS, STORE_RECORDS, STORE_VIEWS };
    TABLE_EACH(part, parts)
        if (mkdirat(session->store, *part, 0700) < 0 && errno != EEXIST)
            return error_errno(err, "cannot make the store of checkpoints");
    session->objects = open_dir_at(session->store, STORE_OBJECTS);
    if (session->objects < 0)
        return error_code(err, session->objects, "cannot open the store of checkpoints");
    return records_load(session->store, &session->records, err);
}

static int write_result(const json_t *result, int file, struct error *err)
{
    AUTO_FREE char *text = json_dumps(result, JSON_COMPACT);
    int r = text ? write_all(file, text, strlen(text)) : -ENOMEM;
    return r < 0 ? error_code(err, r, "cannot pass on the result") : 0;
}

static int serve(const struct operation_row *row, struct error *err)
{
    pid_t parent = getppid();
    json_t *request = NULL;
    struct message_fds fds = { 0 };
    int r = message_receive(HELPER_CHANNEL_FD, &request, &fds);
    while (row->name && !streq(row->name, json_get_str(request, "op")))
        row++;
    if (r < 0 || !row->name)
        return error_set(err, -EINVAL, "this program is started by a kitbox of its own version, not by hand");

    struct session session = { .request = request,
                               .result = json_object(),
                               .store = fd_named(request, &fds, "store"),
                               .folder = fd_named(request, &fds, "folder"),
                               .view = fd_named(request, &fds, "view"),
                               .layer = fd_named(request, &fds, "layer"),
                               .text = fd_named(request, &fds, "text"),
                               .view_name = json_get_str(request, "view") };
    decode_paths(json_object_get(request, "paths"), &session.paths);
    decode_paths(json_object_get(request, "ownState"), &session.own_state);
    decode_paths(json_object_get(request, "held"), &session.held);
    r = confine(&session, row, err);
    if (r < 0)
        return r;
    /* Whoever asked holds the locks that keep a view from being mounted twice, so we must not outlive them. */
    prctl(PR_SET_PDEATHSIG, SIGKILL);
    if (getppid() != parent)
        _exit(1);

    r = open_store(&session, err);
    if (r < 0)
        return r;
    r = row->run(&session, err);
    close_fd(&session.lock);
    return r < 0 ? r : write_result(session.result, fd_named(request, &fds, "result"), err);
}

void session_serve(const struct operation_row *rows)
{
    signal(SIGPIPE, SIG_IGN);
    umask(0);
    struct error err = { 0 };
    int r = serve(rows, &err);
    if (message_send_result(HELPER_CHANNEL_FD, r, &err) < 0 && r < 0)
        error_print(&err);
    /* Freeing a large tree would only take time. */
    _exit(r < 0);
}

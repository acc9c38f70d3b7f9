/* Writing a mixin from a sandbox's network log. */
#include "base/fs.h"
#include "base/text.h"
#include "sandbox/kitbox.h"
#include "sandbox/network/proposal.h"
#include "workspace/exposure.h"

enum {
    OMISSIONS_SHOWN = 20,
};

struct reading {
    struct proposal *proposal;
    json_int_t dropped;
};

static void study(json_t *entry, void *context)
{
    struct reading *reading = context;
    reading->dropped += json_get_int(entry, "dropped");
    proposal_add(reading->proposal, entry);
}

static int read_log(const struct sandbox *sandbox, struct proposal *proposal, struct error *err)
{
    AUTO_LOG_READER struct network_log_reader reader = NETWORK_LOG_READER(sandbox_open_dir(sandbox, err));
    if (reader.dir < 0)
        return reader.dir;
    network_await_log(sandbox);
    struct reading reading = { proposal };
    int r = network_log_read(&reader, study, &reading, err);
    if (r >= 0 && (reading.dropped > 0 || network_log_has_wrapped(&reader)))
        notice("the log has passed its limit of size or rate, so the Kit may miss something");
    return r;
}

static void report_omissions(const struct proposal *proposal)
{
    size_t count = 0;
    JSON_EACH_KEY(what, why, proposal->omitted)
        if (count++ < OMISSIONS_SHOWN)
            notice("left out %s: %s", what, json_string_value(why));
    if (count > OMISSIONS_SHOWN)
        notice("left out %zu more; see 'kitbox network log'", count - OMISSIONS_SHOWN);
}

/* The folder often lies in a workspace, where the sandbox could have planted a link for us to write through. */
static int write_kit(const char *folder, const char *descriptor, const struct results *written, struct error *err)
{
    int r = exposure_check_path(folder, err);
    if (r < 0)
        return r;
    r = make_dirs(folder, 0777);
    if (r < 0)
        return error_code(err, r, "cannot make %s", folder);
    AUTO_CLOSE int dir = open(folder, O_RDONLY | O_DIRECTORY | O_NOFOLLOW | O_CLOEXEC);
    AUTO_FREE char *absolute = dir < 0 ? NULL : realpath(FD_PATH(dir), NULL);
    if (!absolute)
        return error_errno(err, "cannot open %s as a folder", folder);
    AUTO_STRV struct strv present = { 0 };
    r = list_dir_at(dir, ".", &present);
    if (r < 0)
        return error_code(err, r, "cannot read %s", folder);
    if (present.len > 0)
        return error_set(err, -EEXIST, "%s is not empty; remove it, or name another folder with -o", folder);

    AUTO_FREE char *name = xasprintf("%s.yaml", basename(absolute));
    r = replace_file_at(dir, name, slice_of(descriptor), 0644, false);
    if (r < 0)
        return error_code(err, r, "cannot write %s/%s", folder, name);
    AUTO_FREE char *shown = text_printable(folder);
    written->add(written->context, shown);
    notice("wrote %s/%s, which grants nothing yet. Review it, then add it with --kit %s%s", folder, name,
           folder[0] == '/' || folder[0] == '.' ? "" : "./", folder);
    return 0;
}

int kitbox_learn_network(const struct learn_request *request, const struct results *written, struct error *err)
{
    AUTO_SANDBOX struct sandbox sandbox = { 0 };
    CLEANUP(proposal_free) struct proposal proposal = { 0 };
    int r = sandbox_load(request->sandbox, &sandbox, err);
    if (r < 0)
        return r;
    bool narrow = request->narrow || json_get_bool(sandbox.network, "inspect");
    r = proposal_init(&proposal, &sandbox, narrow, err);
    if (r < 0)
        return r;
    r = read_log(&sandbox, &proposal, err);
    if (r < 0)
        return r;

    AUTO_FREE char *descriptor = proposal_descriptor(&proposal, sandbox.name);
    report_omissions(&proposal);
    if (!descriptor) {
        notice("nothing to learn: the log of %s holds nothing that a further Kit could grant", sandbox.name);
        return 0;
    }
    AUTO_FREE char *folder = request->folder ? xstrdup(request->folder) : xasprintf("./%s-network", sandbox.name);
    for (size_t len = strlen(folder); len > 1 && folder[len - 1] == '/';)
        folder[--len] = '\0';
    return write_kit(folder, descriptor, written, err);
}

#include "caps/sessions/locks.h"

#include <fcntl.h>

#include "base/alloc.h"
#include "base/digest.h"
#include "caps/rows.h"
#include "compose/plan.h"
#include "store/paths.h"

/* Runs share their bytes, and ACP takes its own alone. This one stands for a run whose session we do not know. */
enum {
    UNNAMED_SESSION = 0,
};

json_t *acp_adapters(const json_t *plan)
{
    json_t *adapters = json_array();
    JSON_EACH(request, json_object_get(plan, "capabilities")) {
        json_t *config = json_object_get(request, "config");
        if (streq(json_get_str(request, "type"), SANDBOX_TYPE("acp@1")) &&
            json_object_get(json_object_get(plan, "provides"), json_get_text(config, "agent")))
            json_array_append(adapters, config);
    }
    return adapters;
}

int session_lock_open(const struct sandbox *sandbox, const char *agent, struct error *err)
{
    AUTO_CLOSE int dir = sandbox_open_dir(sandbox, err);
    if (dir < 0)
        return dir;
    AUTO_FREE char *digest = digest_of(slice_of(agent));
    AUTO_FREE char *name = xasprintf(SESSION_LOCK_FORMAT, digest_hex(digest));
    int fd = openat(dir, name, O_RDWR | O_CREAT | O_CLOEXEC, 0600);
    return fd < 0 ? error_errno(err, "cannot open %s", name) : fd;
}

static off_t byte_of(const char *session)
{
    AUTO_FREE char *digest = digest_of(slice_of(session));
    AUTO_FREE char *start = xstrndup(digest_hex(digest), 15);
    return 1 + strtoll(start, NULL, 16);
}

static bool set_lock(int fd, short type, off_t byte)
{
    return fcntl(fd, F_OFD_SETLK, &(struct flock){ .l_type = type, .l_start = byte, .l_len = 1 }) == 0;
}

/* A `len` of 0 is all the rest. */
static bool could_lock(int fd, short type, off_t start, off_t len)
{
    struct flock probe = { .l_type = type, .l_start = start, .l_len = len };
    return fcntl(fd, F_OFD_GETLK, &probe) == 0 && probe.l_type == F_UNLCK;
}

int session_lock_claim_for_run(const struct sandbox *sandbox, const struct invocation *invocation, int *ret_lock,
                               struct error *err)
{
    AUTO_JSON json_t *adapters = acp_adapters(sandbox->plan);
    const char *agent = NULL, *workload = json_get_str(plan_workload(sandbox->plan), "name");
    JSON_EACH(adapter, adapters) {
        const char *name = json_get_text(adapter, "agent");
        if (!agent &&
            streq(json_get_str(json_object_get(json_object_get(sandbox->plan, "provides"), name), "kit"), workload))
            agent = name;
    }
    if (!agent)
        return 0;
    int lock = *ret_lock = session_lock_open(sandbox, agent, err);
    if (lock < 0)
        return lock;
    bool is_named = invocation->verb == VERB_RESUME;
    if (!set_lock(lock, F_RDLCK, is_named ? byte_of(invocation->value) : UNNAMED_SESSION))
        return error_refuse(err, "that session is being driven over ACP; close it in the editor first");
    if ((invocation->verb == VERB_CONTINUE || invocation->verb == VERB_PICK) && !could_lock(lock, F_RDLCK, 1, 0))
        return error_refuse(err, "this could reopen a session that is being driven over ACP; name one with --resume");
    return 0;
}

int session_lock_claim_for_acp(int lock, const char *session, bool is_new, struct error *err)
{
    if (!set_lock(lock, F_WRLCK, byte_of(session)))
        return error_refuse(err, "session %s is open elsewhere; close it there first", session);
    if (is_new || could_lock(lock, F_WRLCK, UNNAMED_SESSION, 1))
        return 0;
    session_lock_release(lock, session);
    return error_refuse(err, "a 'kitbox run' may have session %s open; end that first", session);
}

void session_lock_release(int lock, const char *session)
{
    set_lock(lock, F_UNLCK, byte_of(session));
}

const struct cap_type cap_acp = {
    .types = { SANDBOX_TYPE("acp@1") },
    .needs_no_start = true,
};

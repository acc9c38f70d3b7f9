/*
 * kitbox-secret: does one slow job for a supervisor. The request is {service, kind, sandbox} and one of
 *
 *   nothing more              fetch the value, first refreshing a login that is due
 *   stale                     the same, and a login still at this revision is due
 *   login, endpoint, fields   store a login that was made in the sandbox
 *
 * The reply is {revision, value, until?, expires?, scope?, renewable?, refreshTail?}, never a whole refresh token.
 */
#include <signal.h>

#include "base/env.h"
#include "base/message.h"
#include "base/process.h"
#include "base/programs.h"
#include "base/secrecy.h"
#include "credential/oauth_message.h"
#include "secret/announce.h"
#include "secret/helper/refresh.h"
#include "secret/logins.h"

enum {
    RETRY_REFRESH_MS = 10000,
};

struct job {
    const json_t *request;
    json_t *record;
    json_t *reply;
    bool wrote; /* other sandboxes must hear of it */
};

static int find_record(struct job *job, struct error *err)
{
    int r = secret_find(secret_name_of(job->request), &job->record, err);
    if (r < 0)
        return r;
    if (!job->record)
        return error_set(err, -ENOKEY, "it has been removed");
    return 0;
}

static int fetch_key(struct job *job, struct error *err)
{
    json_t *value = NULL;
    int r = find_record(job, err);
    if (r < 0)
        return r;
    r = secret_value(job->record, &value, err);
    if (r == -ETIMEDOUT && getsid(0) == getpid()) {
        /* The command has been killed, but not what it started. That is in our process group, which we lead. */
        signal(SIGTERM, SIG_IGN);
        kill(0, SIGTERM);
    }
    if (r < 0)
        return r;
    json_int_t every = json_get_int(job->record, "every");
    job->reply = json_pack("{s:o, s:I, s:b}", "value", value, "until", every ? realtime_ms() + every * 1000 : 0,
                           "renewable", every > 0);
    return 0;
}

/* Takes over `record`. Without `login`, the secret waits for the next one. */
static int write_login(struct job *job, struct secret_name name, json_t *record, json_t *login, enum secret_place place,
                       struct error *err)
{
    json_object_set(record, "scope", json_object_get(login, "scope"));
    int r = secret_save(name, record, login, place, err);
    json_decref(job->record);
    job->record = record;
    job->wrote = r == 0;
    return r;
}

/* Only where the user has invited one does a login become that of all sandboxes. */
static int store_login(struct job *job, struct error *err)
{
    struct secret_name own = secret_name_of(job->request), shared = { own.service, own.kind, NULL };
    AUTO_CLOSE int shared_lock = secret_lock(shared, err);
    if (shared_lock < 0)
        return shared_lock;
    int r = login_is_invited(own, err);
    if (r < 0)
        return r;
    bool is_invited = r > 0;
    AUTO_CLOSE int own_lock = -1;
    if (is_invited) {
        r = secret_remove(own, err); /* an earlier login would go on answering this sandbox */
        if (r < 0)
            return r;
    } else {
        close_fd(&shared_lock);
        own_lock = secret_lock(own, err);
        if (own_lock < 0)
            return own_lock;
    }

    json_t *login = json_object_get(job->request, "login");
    json_t *record =
        json_pack("{s:O?, s:O?, s:I, s:s}", "endpoint", json_object_get(job->request, "endpoint"), "fields",
                  json_object_get(job->request, "fields"), "made", (json_int_t)realtime_ms(), "madeIn", own.sandbox);
    job->reply = oauth_login_for_proxy(login);
    return write_login(job, is_invited ? shared : own, record, login, SECRET_ANYWHERE, err);
}

static int renew_login(struct job *job, json_t *login, struct error *err)
{
    AUTO_JSON json_t *old = json_incref(job->record);
    struct secret_name name = secret_name_of(old);
    enum secret_place place = json_get_str(old, "item") ? SECRET_ANYWHERE : SECRET_IN_FILE;
    int r = refresh_login(json_object_get(old, "endpoint"), json_object_get(old, "fields"), login, err);
    if (r == -EKEYREVOKED) {
        AUTO_ERROR struct error ignored = { 0 };
        write_login(job, name, json_pack("{s:s, s:O*}", "source", "none", "made", json_object_get(old, "made")), NULL,
                    place, &ignored);
        return r;
    }
    job->reply = oauth_login_for_proxy(login);
    if (r == 0) {
        json_t *record = json_copy(old);
        json_object_del(record, "value");
        json_object_del(record, "item");
        return write_login(job, name, record, login, place, err);
    }

    /* An endpoint that is down for a moment need not stop a token that is still good. */
    json_int_t expires = json_get_int(login, "expires"), now = realtime_ms();
    if (expires && expires <= now)
        return r;
    error_print(err);
    if (expires)
        json_object_set_new(job->reply, "until", json_integer(MIN(expires, now + RETRY_REFRESH_MS)));
    return 0;
}

/* Returns the record's lock. While that is awaited, the record may be renewed, or be shared and so get another name. */
static int find_and_lock_record(struct job *job, struct error *err)
{
    for (;;) {
        int r = find_record(job, err);
        if (r < 0)
            return r;
        AUTO_JSON json_t *found = take_ptr(&job->record);
        AUTO_CLOSE int lock = secret_lock(secret_name_of(found), err);
        if (lock < 0)
            return lock;
        r = secret_load(secret_name_of(found), &job->record, err);
        if (r < 0)
            return r;
        if (job->record)
            return take_fd(&lock);
    }
}

/* A refresh token may work only once, so the lock spans the refresh. */
static int fetch_login(struct job *job, struct error *err)
{
    AUTO_JSON json_t *login = NULL;
    AUTO_CLOSE int lock = find_and_lock_record(job, err);
    if (lock < 0)
        return lock;
    int r = secret_value(job->record, &login, err);
    if (r < 0)
        return r;

    AUTO_JSON json_t *view = oauth_login_for_proxy(login);
    json_int_t until = json_get_int(view, "until");
    bool stale = streq(json_get_str(job->request, "stale"), json_get_str(job->record, "revision"));
    if (json_get_bool(view, "renewable") && (stale || (until && until <= realtime_ms())))
        return renew_login(job, login, err);
    job->reply = take_ptr(&view);
    return 0;
}

static int do_job(struct job *job, struct error *err)
{
    if (json_object_get(job->request, "login"))
        return store_login(job, err);
    if (streq(json_get_str(job->request, "kind"), SECRET_LOGIN))
        return fetch_login(job, err);
    return fetch_key(job, err);
}

int main(void)
{
    env_use(environ);
    secrecy_begin();
    programs_inherit();
    AUTO_JSON json_t *request = NULL;
    if (message_receive(HELPER_CHANNEL_FD, &request, NULL) < 0) {
        notice("kitbox-secret is a helper that kitbox starts by itself");
        return 1;
    }
    messages_go_to_log();
    AUTO_ERROR struct error err = { 0 };
    struct job job = { request };
    int r = do_job(&job, &err);
    json_object_set(job.reply, "revision", json_object_get(job.record, "revision"));
    if (r < 0)
        message_send_result(HELPER_CHANNEL_FD, r, &err);
    else
        message_send(HELPER_CHANNEL_FD, job.reply, NULL);
    close(HELPER_CHANNEL_FD);

    /*
     * Our own supervisor is among those to be told of the change, and it cannot answer while it waits for this process to
     * end. So a child does the telling.
     */
    bool is_announcer = job.wrote && fork() == 0;
    if (is_announcer && secret_announce(secret_name_of(job.record), &err) < 0)
        error_print(&err);
    json_decref(job.record);
    json_decref(job.reply);
    return r < 0;
}

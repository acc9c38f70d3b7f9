#include "secret/keyring.h"

#include <signal.h>
#include <sys/socket.h>
#include <sys/time.h>

#include "base/alloc.h"
#include "base/message.h"
#include "base/process.h"

enum {
    UNLOCK_SECONDS = 60, /* a person may be typing the keyring's password */
};

static int ask(const json_t *request, json_t **ret, struct error *err)
{
    pid_t pid;
    AUTO_CLOSE int sock = spawn_helper("kitbox-keyring", -1, false, &pid, err);
    if (sock < 0)
        return sock;
    setsockopt(sock, SOL_SOCKET, SO_RCVTIMEO, &(struct timeval){ UNLOCK_SECONDS, 0 }, sizeof(struct timeval));
    message_send(sock, request, NULL); /* a failure shows in the reply */
    int r = message_receive_reply(sock, "the keyring", ret, NULL, err);
    kill(pid, SIGKILL);
    spawn_wait(pid);
    return r;
}

int keyring_store(const char *item, const char *label, const json_t *value, struct error *err)
{
    AUTO_SECRET char *text = json_dumps(value, JSON_COMPACT | JSON_ENCODE_ANY);
    AUTO_JSON json_t *request =
        json_pack("{s:s, s:s, s:s, s:s}", "op", "store", "item", item, "label", label, "text", text);
    return ask(request, NULL, err);
}

int keyring_lookup(const char *item, json_t **ret, struct error *err)
{
    AUTO_JSON json_t *request = json_pack("{s:s, s:s}", "op", "lookup", "item", item);
    AUTO_JSON json_t *reply = NULL;
    int r = ask(request, &reply, err);
    if (r < 0)
        return r;
    *ret = json_loads(json_get_text(reply, "text"), JSON_DECODE_ANY, NULL);
    if (!*ret)
        return error_set(err, -ENOKEY, "the keyring is locked, or no longer has the value");
    return 0;
}

int keyring_clear(const char *item, struct error *err)
{
    AUTO_JSON json_t *request = json_pack("{s:s, s:s}", "op", "clear", "item", item);
    return ask(request, NULL, err);
}

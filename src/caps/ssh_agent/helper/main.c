/* kitbox-ssh-agent: the host's side of a sandbox's SSH agent, for one phase. Its config is the grant (filter.h). */
#include <openssl/crypto.h>

#include "base/env.h"
#include "caps/ssh_agent/helper/filter.h"
#include "caps/ssh_agent/helper/framing.h"
#include "wire/service_helper.h"

/* The host's settings may name providers, which a confined process could not load. */
static void load_openssl_settings(void)
{
    OPENSSL_init_crypto(OPENSSL_INIT_LOAD_CONFIG, NULL);
}

static void serve(const struct service_client *connection)
{
    CLEANUP(ssh_client_reset) struct ssh_client client = { .line = connection->line, .agent = -1 };
    for (;;) {
        AUTO_BUF struct buf message = { 0 }, answer = { 0 };
        if (ssh_message_read(connection->stream, &message) < 0)
            return;
        filter_answer(connection->config, &client, buf_slice(&message), &answer);
        if (ssh_message_write(connection->stream, buf_slice(&answer)) < 0)
            return;
    }
}

int main(void)
{
    env_use(environ);
    service_helper_main(&(struct service_helper){ .prepare = load_openssl_settings, .serve = serve });
}

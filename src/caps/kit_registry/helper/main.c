/* kitbox-registry: serves kit-registry@1 to one sandbox, from the folder that is its root. */
#include <sys/socket.h>

#include "base/env.h"
#include "base/fs.h"
#include "caps/kit_registry/helper/api.h"
#include "wire/service_helper.h"

enum {
    PATIENCE_S = 120,
};

static void remove_unfinished_uploads(void)
{
    remove_tree_at(AT_FDCWD, API_UPLOADS);
}

static void serve(const struct service_client *client)
{
    struct timeval patience = { .tv_sec = PATIENCE_S };
    setsockopt(client->stream, SOL_SOCKET, SO_RCVTIMEO, &patience, sizeof patience);
    setsockopt(client->stream, SOL_SOCKET, SO_SNDTIMEO, &patience, sizeof patience);
    client_serve(client->stream, api_answer);
}

int main(void)
{
    env_use(environ);
    service_helper_main(&(struct service_helper){ .prepare = remove_unfinished_uploads, .serve = serve });
}

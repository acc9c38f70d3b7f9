/* kitbox-host-port: passes each client of one host-port@1 mapping on to the host's service, unchanged. */
#include "base/env.h"
#include "wire/service_helper.h"

int main(void)
{
    env_use(environ);
    service_helper_main(&(struct service_helper){ .serve = service_relay });
}

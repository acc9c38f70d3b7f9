/* The company's proxy, as the host's http_proxy, https_proxy, all_proxy and no_proxy variables name it. */
#pragma once

#include "proxy/enforcer.h"

struct upstream {
    const char *problem; /* why it cannot be used. Traffic that should go through it then fails */
    const char *variable;
    struct target proxy;
    char *authorization; /* a whole header line, or "" */
};

/* `ret->authorization` is the caller's to free. */
void upstream_parse(const char *url, struct upstream *ret);
bool upstream_is_exempt(const char *no_proxy, const struct target *target);

/* The proxy for plain HTTP, or for everything else. Null means a direct connection. */
const struct upstream *upstream_for(const struct target *target, bool plain_http);

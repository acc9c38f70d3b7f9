/* The synthetic addresses: the Nth name that is looked up gets the Nth address of each family. No I/O. */
#pragma once

#include "base/json.h"
#include "policy/host.h"

/* It starts zeroed. */
struct names {
    struct strv list;
    json_t *numbers;
};

void names_free(struct names *names);

/* The name's number, which is new if `list` has grown; or -ENOSPC past PROXY_MAX_NAMES. */
int names_number(struct names *names, const char *name);
struct address names_address(unsigned number, bool ipv6);
struct address names_gateway(bool ipv6);

/* Turns a synthetic address back into its name, and leaves other hosts alone. False if no name has it. */
bool names_restore(const struct names *names, struct host *host);

/*
 * The secrets that answers are searched for, and the hosts whose answers are searched. An origin may keep what it was
 * once sent, so both outlive the credential that they came from. No I/O.
 */
#pragma once

#include "credential/masker.h"
#include "policy/host.h"

enum {
    /* For each owner, so that a token that changes often cannot push out another service's old key. */
    MASK_VALUES_KEPT = 32,
};

/* It starts zeroed. */
struct mask_secrets {
    struct mask_value *values; /* the latest first */
    struct masker *masker;     /* made from them at its first use */
    struct host_pattern *hosts;
    size_t host_count;
};

void mask_secrets_free(struct mask_secrets *secrets);

/* `owner` names what `text` is a version of. Nothing is done for a null `text`. */
void mask_secrets_add(struct mask_secrets *secrets, const char *owner, const char *text);
void mask_secrets_add_host(struct mask_secrets *secrets, const struct host_pattern *host);

/* It knows each value as it is, in base64 and in hexadecimal, and is valid until the next value is added. */
const struct masker *mask_secrets_masker(struct mask_secrets *secrets) __attribute__((returns_nonnull));

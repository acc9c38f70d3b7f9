/* Users and groups of a sandbox, from the text of its /etc/passwd and /etc/group. */
#pragma once

#include <sys/types.h>

#include "base/error.h"
#include "base/slice.h"

enum {
    ACCOUNT_MAX_GROUPS = 64,
    ACCOUNT_FILE_LIMIT = 8 << 20,
};

struct account {
    char *name; /* null for a number that /etc/passwd does not list */
    char *home;
    char *shell; /* null if it names none */
    uint32_t uid, gid;
    gid_t groups[ACCOUNT_MAX_GROUPS];
    size_t group_count;
};

void account_free(struct account *account);
#define AUTO_ACCOUNT CLEANUP(account_free)

/* `spec` is USER[:GROUP], as in an image config. Digits are always an id. Returns -ENOENT for an unknown name. */
int account_resolve(struct slice passwd, struct slice group, const char *spec, struct account *ret, struct error *err);
/* The name that the text of either file gives to `id`, or an empty one. */
struct slice account_name_of(struct slice file, uint32_t id);

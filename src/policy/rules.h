/* The compiled rules, private to this folder. */
#pragma once

#include "policy/index.h"
#include "policy/policy.h"

enum rule_kind {
    RULE_KIT_DENY,
    RULE_KIT_ALLOW,
    RULE_BOUNDED_DENY,
    RULE_BOUNDED_ALLOW,
    RULE_USER_BLOCK,
    RULE_USER_ALLOW,
    RULE_USER_REQUEST,
    RULE_USER_BYPASS,
    RULE_KIND_COUNT,
};

/* One pattern of an entry. */
struct rule {
    struct index_item item;
    const struct entry *entry;
    enum rule_kind kind;
    uint16_t port;
    bool is_range;
    unsigned bits;       /* of a range, as in its pattern */
    bool opens_loopback; /* an allow that names one port of the host's loopback, and may open it */
    char *text;
    char *missed_text; /* of a bounded allow: what a request outside it is told */
};

/* One entry of a Kit, or one list of the user's. */
struct entry {
    struct entry *next;
    char *kit;
    bool may_open_loopback; /* the user's own allow, or a Kit's that was approved as such */
    struct strv methods;    /* empty for every method */
    struct strv *globs;     /* the readings of each; none for every path */
    size_t glob_count;
    char *exact_path; /* of the user's rule for one request, which has no globs */
    struct rule *rules;
    size_t rule_count;
};

enum policy_mode {
    MODE_KIT,
    MODE_DENY,
    MODE_ALLOW,
};

struct policy {
    struct host_index index;
    struct entry *entries;
    enum policy_mode mode;
    bool inspect;
    bool offline;
};

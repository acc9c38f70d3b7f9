/* YAML, and so JSON, as a tree that knows where each value stands in the text. */
#pragma once

#include "kit/check.h"

enum yaml_kind {
    YAML_SCALAR,
    YAML_LIST,
    YAML_MAP,
};

struct yaml_node {
    enum yaml_kind kind;
    int line, column; /* from 1 */
    char *text;
    bool plain;               /* unquoted, so that its spelling decides its type */
    struct yaml_node **items; /* a map's are key, value, key, ... An alias shares its anchor's node. */
    size_t count;

    size_t weight; /* its size with every alias written out */
    int height;
};

struct yaml {
    struct yaml_node *root;
    struct yaml_node **nodes; /* owns them all */
    size_t count;
};

void yaml_free(struct yaml *yaml);

/* Leaves `root` null when the text cannot be read at all. `text` is UTF-8 without NUL. */
void yaml_parse(struct check *c, const char *text, struct yaml *ret);

/* The node at a dotted path, or the nearest that contains it. With `key`, the key that names it. */
const struct yaml_node *yaml_find(const struct yaml *yaml, const char *path, bool key);

/* A scalar with the type that its spelling names. */
json_t *yaml_scalar(const struct yaml_node *node);

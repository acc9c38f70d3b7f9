/* YAML, and so JSON, as a tree that knows where each value stands in the text. */
#pragma once

#include "kit/check.h"

enum node_kind {
    NODE_SCALAR,
    NODE_LIST,
    NODE_MAP,
};

struct node {
    enum node_kind kind;
    int line, column; /* from 1 */
    char *text;
    bool plain;          /* unquoted, so that its spelling decides its type */
    struct node **items; /* a map's are key, value, key, ... An alias shares its anchor's node. */
    size_t count;

    size_t weight; /* its size with every alias written out */
    int height;
};

struct document {
    struct node *root;
    struct node **nodes; /* owns them all */
    size_t count;
};

void document_free(struct document *document);

/* Leaves `root` null when the text cannot be read at all. `text` is UTF-8 without NUL. */
void document_parse(struct check *c, const char *text, struct document *ret);

/* The node at a dotted path, or the nearest that contains it. With `key`, the key that names it. */
const struct node *document_find(const struct document *document, const char *path, bool key);

/* A scalar with the type that its spelling names. */
json_t *node_value(const struct node *node);

/*
 * The grammar as tables, and the one decoder that reads by them. Decoding checks a value, expands its references
 * and normalizes it, all in one walk. A string that still holds a reference is not judged: the walk is made again
 * once the values are known. So a `check` hook may meet such a string in any scalar field.
 */
#pragma once

#include "kit/document.h"
#include "kit/expand.h"

enum shape_kind {
    SHAPE_TEXT,
    SHAPE_BOOL,
    SHAPE_INTEGER,
    SHAPE_NUMBER,
    SHAPE_LIST,
    SHAPE_MAP,    /* any keys */
    SHAPE_OBJECT, /* the keys in `fields` */
    SHAPE_ANY,
    SHAPE_RAW, /* left, even when null, for the enclosing object's hook */
};

/* Null when `text` is fine; otherwise what follows it in the message, as in "must be absolute". */
typedef const char *text_rule(const char *text);
/* The same, where PROBLEM_BAD_TEXT does not say enough: for such a problem it changes `*code`. */
typedef const char *coded_text_rule(const char *text, enum problem_code *code);

struct field {
    const char *name; /* null ends a table */
    const struct shape *shape;
    bool required;
    bool blank_is_absent;
    const char *fallback; /* the default, as JSON */
    const char *refusal;  /* a key that is known but has no place here */
};

struct shape {
    enum shape_kind kind;

    text_rule *rule;             /* of a text, or of a map's keys */
    coded_text_rule *coded_rule; /* in place of `rule` */
    const char *const *choices;
    enum references references;
    bool quoted;       /* a number is no string here, even outside a config */
    bool may_be_blank; /* "" passes as one of the choices. The decoder sets it, from a field's `blank_is_absent` */

    json_int_t min, max; /* a max of 0 is none */

    const struct shape *item;
    const char *if_empty; /* the error for a list without items */
    bool distinct;

    const struct field *fields;
    bool no_nulls; /* from here down; elsewhere a null field is an absent one */

    /* A string stands for what `widen` makes of it. */
    const struct shape *shorthand;
    json_t *(*widen)(json_t *text);

    /* Rules between fields. It may edit the value. It runs only on a sound one, unless `check_always`. */
    void (*check)(struct check *c, json_t *value);
    bool check_always;
};

#define CHOICES(...) ((const char *const[]){ __VA_ARGS__, NULL })
#define FIELDS(...) ((const struct field[]){ __VA_ARGS__, { NULL } })
#define SHAPE(...) (&(const struct shape){ __VA_ARGS__ })
#define LIST_OF(item_shape) SHAPE(SHAPE_LIST, .item = (item_shape))

extern const struct shape shape_text, shape_texts, shape_bool, shape_free_map;

/* The JSON for a node. Where `shape` wants text, an unquoted 1.0 keeps its spelling. `shape` may be null. */
json_t *shape_read(const struct shape *shape, const struct node *node);

/* Never null. What was wrong is left out of an object, and is a JSON null in a list. */
json_t *shape_decode(struct check *c, const struct shape *shape, json_t *value);

/* ${{ kit.args.NAME }} and ${{ kit.env.NAME }}, within one string (SPEC-v3 §6). */
#pragma once

#include "kit/check.h"

enum references {
    REFERENCES_ALLOWED,
    REFERENCES_BUILD_ONLY, /* the value is needed before a sandbox exists */
    REFERENCES_REFUSED,
    REFERENCES_IGNORED, /* the text is never a template */
};

struct placeholder {
    struct slice whole, name;
    bool is_env;
};

/* Finds the first reference in `text`. */
bool placeholder_find(const char *text, struct placeholder *ret);
/* Accepts null. */
bool has_reference(const char *text);
bool is_one_arg_reference(const char *text);

/*
 * `text` with the references replaced that `c` has values for, or null after an error. The others are written
 * without spaces, so that each has one spelling and is one word.
 */
char *expand_text(struct check *c, const char *text, enum references allowed, bool is_key);

/* The number or boolean that `text` is the usual spelling of, or else the string. */
json_t *adopt_type(const char *text);

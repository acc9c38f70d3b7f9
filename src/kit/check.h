/* One pass over a descriptor or a composition: where it is, and every problem that it has found. */
#pragma once

#include "base/buf.h"
#include "base/json.h"
#include "kit/problem_code.h"

enum {
    KIT_SIZE_WARNING = 64 * 1024,
    KIT_SIZE_LIMIT = 512 * 1024,
    KIT_DEPTH_LIMIT = 64,
    KIT_PROBLEM_LIMIT = 100,
};

enum kit_form {
    KIT_AUTHORED,
    KIT_PUBLISHED,
};

struct check {
    json_t *problems; /* [{severity, code, path, message, kit?, atKey?, line?, column?}] */
    size_t errors;
    struct buf path; /* dotted, as in capabilities[1].config */

    /* What the descriptor says of itself. */
    enum kit_form form;
    const char *kind;
    const json_t *declared; /* its `args` */

    /* What references expand to. One that has no entry in `args`, or a null in `env`, is kept. */
    const json_t *args;
    const json_t *env; /* null keeps them all */
    size_t kept;
    size_t bytes;

    bool in_config;
    bool no_nulls;
};

void check_free(struct check *c);
#define AUTO_CHECK CLEANUP(check_free)

/* These extend the path, and return what check_leave() takes. */
size_t check_enter(struct check *c, const char *key);
size_t check_enter_index(struct check *c, size_t index);
void check_leave(struct check *c, size_t mark);

/* `field` continues the current path, and may be null. check_fail_as() returns the problem, or null. */
json_t *check_fail_as(struct check *c, enum problem_code code, const char *field, const char *format, ...)
    PRINTF_LIKE(4);
void check_warn_as(struct check *c, enum problem_code code, const char *field, const char *format, ...) PRINTF_LIKE(4);
/* For a rule between requests: blames `field` of one of them. */
void check_fail_request_as(struct check *c, enum problem_code code, const json_t *request, const char *field,
                           const char *format, ...) PRINTF_LIKE(5);

/* The same, for the many problems that need no code of their own. */
#define check_fail(c, ...) check_fail_as(c, PROBLEM_OTHER, __VA_ARGS__)
#define check_warn(c, ...) check_warn_as(c, PROBLEM_OTHER, __VA_ARGS__)
#define check_fail_request(c, ...) check_fail_request_as(c, PROBLEM_OTHER, __VA_ARGS__)

enum problem_code problem_code(const json_t *problem);

/* `; did you mean "NEAR"?` for the candidate nearest to `word`, or "" when none is near. */
char *suggestion(const char *word, const struct strv *candidates);
char *suggestion_from_keys(const char *word, const json_t *object);

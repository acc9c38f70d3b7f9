/* A Kit's descriptor, from its text to the effective form. */
#pragma once

#include "kit/document.h"

struct kit {
    char *label; /* the file or reference, for messages */
    char *text;
    enum kit_form form;
    bool in_comment; /* the `# kit:` form: the text is also the recipe */
    struct document document;

    json_t *written;    /* as it was written */
    json_t *build_args; /* the values that `descriptor` has expanded, or null */
    json_t *descriptor; /* checked and normalized; null unless valid */
    bool has_references;
    json_t *problems; /* [{severity, code, file, line, column, path, message}] */
};

void kit_free(struct kit *kit);
#define AUTO_KIT CLEANUP(kit_free)

/* Fills `ret` whether or not the text is valid. When it is not, `err` shows every problem. */
int kit_parse(const char *label, struct slice text, enum kit_form form, struct kit *ret, struct error *err);

/* Expands the build-phase args into `descriptor`. `given` may be null. */
int kit_apply_build_args(struct kit *kit, const json_t *given, struct error *err);

/*
 * The effective descriptor, checked again. `args` are create-phase values. A reference to an arg that is not
 * there stays, as does one to a variable whose value in `env` is null, or any variable when `env` is null.
 */
int kit_expand(const struct kit *kit, const json_t *args, const json_t *env, json_t **ret, struct error *err);

/* Adds what `c` found to the Kit's problems. Fails, showing them all, when there is an error among them. */
int kit_conclude(struct kit *kit, struct check *c, struct error *err);

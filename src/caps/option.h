/*
 * An option, as one row of a table. The first members say how it is spelled, and are all that most commands need. The
 * others are for an option of create, run or recreate: sandbox/request/options.c has that table, and takes the rows
 * that each capability type brings. Parsing, help, making the settings and the check on reuse all walk those rows.
 */
#pragma once

#include "store/record.h"

/* What a shell offers for an operand, or for an option's value. With nothing, it offers file names. */
struct completion {
    bool sandboxes;           /* their names */
    const char *const *words; /* ends with a null */
    bool repeats;             /* for every operand, and not only for the first */
};

#define WORDS(...) ((const char *const[]){ __VA_ARGS__, NULL })

/* The operations that take an option, as bits. */
enum operation {
    FOR_CREATE = 1 << 0,
    FOR_RUN = 1 << 1,
    FOR_RECREATE = 1 << 2,
    FOR_NEW = FOR_CREATE | FOR_RUN,
    FOR_ALL = FOR_NEW | FOR_RECREATE,
};

/* What becomes of an option when `run` finds that its sandbox exists. */
enum option_reuse {
    REUSE_UNSTATED,    /* only for a row that `run` does not take; the run is refused */
    REUSE_ONE_COMMAND, /* it holds for that command alone */
    REUSE_APPLIED,     /* it changes the sandbox, by `keep` or by the operation itself */
    REUSE_MUST_AGREE,  /* it shaped the sandbox, and may only be repeated */
};

/* Where help lists a type's options among the others. */
enum option_section {
    SECTION_HOST, /* with what else the host provides */
    SECTION_SKILLS,
    SECTION_IDENTITY,
    SECTION_PORTS,
};

/* The member of a request that holds an option's value. A type's options have none. */
struct option_field {
    enum {
        FIELD_NONE,
        FIELD_FLAG,  /* bool */
        FIELD_TEXT,  /* const char *, borrowed; the last value wins */
        FIELD_TEXTS, /* struct strv */
    } kind;
    size_t offset;
};

/* The kind follows from the member's type. That of a nested struct, for `include`, is FIELD_NONE. */
#define OPTION_FIELD(type, member)                                                                                         \
    {                                                                                                                      \
        _Generic(((type *)0)->member, bool: FIELD_FLAG, const char *: FIELD_TEXT, struct strv: FIELD_TEXTS,              \
               default: FIELD_NONE),                                                                                   \
      offsetof(type, member) \
    }

/* An option as one request has it. */
struct option_use {
    const char *name;
    const char *value;  /* the last one; "" for a flag, and null where it was not given */
    struct strv values; /* all of them, in order */

    /* These are for sandbox/request, and mean nothing to a type. */
    const struct sandbox_request *request;
    const json_t *old_plan; /* at recreate, and otherwise null */
    bool has_new_workload;  /* at recreate: it comes from another origin than the old one */
};

/* NOLINTNEXTLINE(clang-analyzer-optin.performance.Padding): the order is that in which tables give the fields */
struct option {
    const char *name; /* without the dashes; null ends a table */
    char letter;
    const char *value; /* what help calls the value; null for a flag */
    const char *help;
    const struct option *include; /* with a name of "": the rows of another table */
    const char *alias;            /* what `docker sandbox` or `sbx` calls it */
    bool is_path;                 /* of the host, which must not lead through a link that a sandbox left */
    struct completion completion;
    struct option_field field;

    enum operation operations; /* a row with `include` passes them on */
    enum option_section section;
    bool includes_types; /* with a name of "": the types' rows for `section` */

    /* Puts the option in the settings of a new sandbox, which have their workspaces already. */
    int (*apply)(const struct option_use *use, struct settings *settings, struct error *err);
    /* The same for the settings that a recreate starts from, where that differs from `apply`. */
    int (*revise)(const struct option_use *use, struct settings *settings, struct error *err);
    bool applies_always; /* also where the option was not given */
    bool applies_first;  /* before the rows that lack this */

    /* Refuses the option where no Kit in the draft's plan has a use for it. */
    int (*check_effect)(const struct option_use *use, const struct sandbox *draft, struct error *err);
    /* Once nothing was refused: tells the user where it does less than it seems to. */
    void (*warn)(const struct option_use *use, const struct sandbox *draft);

    enum option_reuse reuse;
    /*
     * Whether a run with the option can go on in `existing`. `given` are the settings that it would make a new sandbox
     * with. REUSE_MUST_AGREE never agrees without this, and the other kinds always do.
     */
    bool (*agrees)(const struct option_use *use, const struct settings *given, const struct sandbox *existing);
    /* Copies from `given` what a reused sandbox takes over, if `given` has that. */
    void (*keep)(const struct settings *given, struct settings *settings);
    const char *changes;    /* for the refusal: what it would change, where that is not the option itself */
    const char *changed_by; /* likewise: the command that can, where that is not recreate */
};

/* For a `check_effect`. A request that was skipped counts, since its note gives the reason. */
bool option_is_asked_for(const json_t *plan, const char *type);
/* The refusal where it is not. `spelling` has no dashes. */
int option_refuse_unasked(const char *spelling, const char *type, struct error *err);

/* For an `agrees`. Here two nulls are the same. */
bool option_same_text(const char *a, const char *b);
/* The same once links are resolved, where the paths exist. */
bool option_same_path(const char *a, const char *b);
bool option_list_includes(const struct strv *list, const struct strv *items);
/* Whatever their order. */
bool option_same_items(const struct strv *a, const struct strv *b);

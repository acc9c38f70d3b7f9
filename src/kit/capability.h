/*
 * Capability types. Each is one file under types/ and one row in capability.c.
 *
 * A request is {type, config?, optional, name?, description?, source?, path}, where `path` locates it in its
 * descriptor. In a composition it also has the `kit`, `origin` and `kind` of the Kit that made it.
 */
#pragma once

#include "kit/formats.h"
#include "kit/type_name.h"

enum {
    GRANT_WORDS = 6,
};

/* One line of a permission surface, split at spaces. Its last word holds the rest; missing words are null. */
struct grant {
    char *storage;
    const char *word[GRANT_WORDS];
};

/* Two surfaces, each a JSON object with the lines as its keys. */
struct surfaces {
    const json_t *before, *after;
    bool user_allows; /* the user's own rules open hosts, which then only a Kit's bounds hold back */
};

struct grant_kind {
    const char *word; /* the first of the line */
    size_t words;
    bool nested; /* a line grants all that any longer line which starts with it does */

    /* In plain words. Grants with the same words are shown as one, followed by each one's `detail`. */
    char *(*describe)(const struct grant *grant, const char **ret_detail);
    /* Whether adding or removing the line widens. When null, adding does. */
    bool (*widens)(const struct grant *grant, bool added, const struct surfaces *surfaces);
};

struct capability_type {
    const char *type;
    const struct shape *config; /* null when it takes none */
    bool workload_only;
    bool live; /* a running sandbox can be given it, and lose it, without a stop */

    /* What a request is for, in words; one block or composition has each once. When null, a singleton. */
    void (*keys)(const json_t *config, struct strv *keys);
    const char *key_space; /* shared by types whose requests compete; when null, the type's own */

    const char *needs; /* a type without which this one cannot be served */
    const char *rival; /* a type that cannot be selected beside this one; this one is preferred */

    /* Folds in a request with the same key, or says why not. When null, the configs must be equal. */
    const char *(*merge)(json_t *into, const json_t *config);
    /* Instead of `merge`: appends to `merged` what all the requests of the key space come to. */
    void (*combine)(struct check *c, const json_t *requests, json_t *merged);
    /* Rules that involve other types, among a descriptor's ungrouped requests or a composition's merged ones. */
    void (*judge)(struct check *c, const json_t *requests, bool complete);

    /* Adds to the permission surface. A config that still holds references is read at its widest. */
    void (*grants)(const json_t *config, json_t *surface);
    const struct grant_kind *grant_kind; /* the kind of line that this type defines, if any */
};

/* Null for an unknown type. */
const struct capability_type *capability_find(const char *type);
const char *capability_key_space(const char *type);
/* Calls the `judge` of each type among `requests`. `complete` says that no network policy can be missing. */
void capabilities_judge(struct check *c, const json_t *requests, bool complete);
char *capability_suggestion(const char *type);

/* The first request of this type, or null. */
json_t *request_find(const json_t *requests, const char *type);
/* "KIT, capabilities[2]" */
char *request_place(const json_t *request);
/* Appends to `merged` a request that starts as a copy of `request`, and returns it. */
json_t *request_start(json_t *merged, const json_t *request);
/* Counts `request` among the askers of `into`: required wins, and so does the first label. */
void request_join(json_t *into, const json_t *request);
/* Reports that `request` cannot stand beside `first`. */
void request_clash_as(struct check *c, enum problem_code code, const json_t *request, const json_t *first,
                      const char *what, const char *reason);
#define request_clash(c, ...) request_clash_as(c, PROBLEM_OTHER, __VA_ARGS__)

void surface_add(json_t *surface, const char *format, ...) PRINTF_LIKE(2);
bool surface_has(const json_t *surface, const char *format, ...) PRINTF_LIKE(2);
/* Adds what one request asks for. An unknown type is its name and the digest of its config. */
void surface_add_request(json_t *surface, const json_t *request);

/* Returns the kind, or null for a line that this kitbox does not know. */
const struct grant_kind *grant_parse(const char *line, struct grant *ret);
void grant_free(struct grant *grant);
#define AUTO_GRANT CLEANUP(grant_free)
/* "" for the runtime phase, else words to end a description with. */
const char *phase_words(const char *phase);
/* A host pattern in the one spelling that the matcher gives all its forms. */
char *host_folded(const char *host);

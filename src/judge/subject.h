/* One platform of the image that is judged, and the checks. Each group of checks has a file of its own. */
#pragma once

#include "image/view.h"
#include "kit/descriptor.h"

#define SOURCES_ROOT "/usr/share/sandbox/kit"

struct subject {
    const json_t *documents; /* as manifest_list_platforms() gives them */
    const struct idmap *map;
    const struct pull_options *pull;
    json_t *findings; /* shared by all platforms */

    char *platform;
    struct image image;
    struct kit kit;
    const json_t *declared; /* the descriptor; as it was written if it is not valid; null if it cannot be read */
    json_t *requests;
    struct view view; /* empty if the layers cannot be read */
};

void subject_free(struct subject *subject);

/* `requirement` is the specification's id, or the section or page of a rule that has none. */
void found_error(const struct subject *subject, const char *requirement, const char *format, ...) PRINTF_LIKE(3);
void found_warning(const struct subject *subject, const char *requirement, const char *format, ...) PRINTF_LIKE(3);

bool subject_is_mixin(const struct subject *subject);
bool subject_is_set(const struct subject *subject);
/* A variable of the image config, or null. */
const char *subject_env(const struct subject *subject, const char *name);
/* Whether `path` leads to a regular file. */
bool subject_has_file(const struct subject *subject, const char *path);
/* Appends nothing when `path` leads to no regular file. */
int subject_read(const struct subject *subject, const char *path, size_t limit, struct buf *out, struct error *err);
/* The paths of everything of this kind that `view` shows below `folder`, which has an inventory's form. */
void list_shown(const struct view *view, const char *folder, enum entry_kind kind, struct strv *paths);
/* Equal, when a field that is null, false or empty counts as an absent one, as it does for Go's encoder. */
bool means_the_same(const json_t *a, const json_t *b);

void judge_annotations(const struct subject *subject);
void judge_declarations(const struct subject *subject);
void judge_files(const struct subject *subject);
/* These read files, and fail when they cannot. */
int judge_sources(const struct subject *subject, struct error *err);
int judge_launch(const struct subject *subject, struct error *err);
int judge_set(const struct subject *subject, struct error *err);
/* These compare the platforms. */
void judge_agreement(const struct subject *subjects, size_t count);
int judge_packages(const struct subject *subjects, size_t count, struct error *err);

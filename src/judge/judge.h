/* The Kit suite: a published image, judged against the specification without being run. */
#pragma once

#include "image/image.h"

/*
 * Judges every platform of an image whose documents are in the store. Layers that are not there yet come from
 * `origin`. Gives {conforms, platforms, findings: [{requirement, severity, message, platforms}]}, and fails only
 * when it cannot judge.
 */
int judge_image(const char *origin, const char *digest, const struct idmap *map, const struct pull_options *pull,
                json_t **ret, struct error *err);

/* "REQUIREMENT: MESSAGE", with the platforms unless it holds for all in the `report`. */
char *judge_describe(const json_t *report, const json_t *finding);

/* The same checks for a builder: shows the warnings, and fails with the errors. */
int judge_before_export(const char *label, const char *origin, const char *digest, const struct idmap *map,
                        const struct pull_options *pull, struct error *err);

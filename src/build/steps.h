/* The steps of a build. Each has a file of its own. */
#pragma once

#include "build/build.h"

/* declare.c */

/* The descriptor as it was written, with the references to `values` replaced. `effective` settles their types. */
json_t *declare_substitute(const json_t *written, const json_t *values, const json_t *effective);
/* Sets `descriptor` and `staged`. */
void declare_own(struct build *build);
/* Checks `descriptor` as a consumer will. */
int declare_check(const struct build *build, struct error *err);
json_t *declare_annotations(const struct build *build);

/* content.c */

/* Sets `recipe`, `recipe_args` and `content_key`. */
int content_prepare(struct build *build, struct error *err);
/* Gives each of `images` its `config` and `layers`, and leaves these unpacked in the store. */
int content_make(struct build *build, const struct idmap *map, struct error *err);
/* Whether the recipe may have run again, with another result, since the image `digest` was made. */
bool content_is_outdated(const struct build *build, const char *digest);
/* Notes that the content of `image` is all but the last layer of the manifest `digest`. */
int content_remember(const struct build *build, const json_t *image, const char *digest, struct error *err);

/* delta.c */

/* What the recipe's last stage stated over `base`, which is null for scratch. */
json_t *delta_config(const json_t *config, const json_t *base, const struct recipe *recipe);
json_t *delta_layers(const json_t *layers, const json_t *base);

/* packages.c */

/* These add {"deb/NAME@VERSION": true} for what a database says is installed. */
void packages_from_dpkg(struct slice database, json_t *entries);
void packages_from_apk(struct slice database, json_t *entries);
/* Adds to `provides` the packages on which all of `images` agree. */
int packages_derive(struct build *build, const struct idmap *map, struct error *err);

/* set.c */

/* Resolves the listed Kits, merges them into `descriptor`, and fills in `images`. Fetches no layer. */
int set_merge(struct build *build, struct error *err);
int set_fetch_layers(const struct build *build, const struct idmap *map, struct error *err);

/* set_requests.c */

/* `contributions` are [{ref, kind, written, effective}], the last two being lists of capabilities. */
int set_merge_requests(const json_t *contributions, json_t **ret, struct error *err);

/* assemble.c */

/* Stages the sources, and stores configs, manifests and any index. Each of `images` gains its `digest`. */
int assemble(struct build *build, const struct idmap *map, char **ret_digest, struct error *err);

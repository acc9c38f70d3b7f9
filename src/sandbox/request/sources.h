/* Where Kits come from: how they are named, when they are pulled, how they are built, and who must have signed them. */
#pragma once

#include "caps/option.h"
#include "image/image.h"

struct signer_request {
    const char *key;
    const char *identity, *issuer;
    bool without_log;
};

/* The `kit` commands take these too. The fields of the second are those of a struct signer_request. */
extern const struct option build_arg_options[], signer_options[];

/* The reference as it is stored: one that names a path no longer depends on the working folder. */
char *sources_absolute(const char *reference);
/* One spelling for all that name the same Kit or image. */
char *sources_canonical(const char *reference);
/* Whether it names this Kit of a plan. A pinned reference also names one that the plan has at that digest. */
bool sources_name_kit(const char *reference, const json_t *kit);

/* `when` is the value of --pull, or null. The rest of `ret` is zeroed. */
int sources_pull_options(const char *when, bool quiet, struct pull_options *ret, struct error *err);
/* What build/signature.h takes. `ret` is left alone when no signature is asked for. */
int sources_signer(const struct signer_request *request, json_t **ret, struct error *err);

/* Sets {[KIT.]NAME: value} in `values` for each value of --build-arg. */
int sources_build_args(const struct strv *assignments, json_t *values, struct error *err);
/* `unused` is what a load has left of those. */
int sources_check_build_args_used(const json_t *unused, struct error *err);

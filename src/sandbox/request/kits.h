/* What the rows for --kit, --kit-arg and --template do at create, at recreate and on reuse. */
#pragma once

#include "caps/option.h"

int kits_add(const struct option_use *use, struct settings *settings, struct error *err);
/* Also reads --without and --without-arg, and keeps the args that the remaining Kits were given. */
int kits_revise(const struct option_use *use, struct settings *settings, struct error *err);
bool kits_agree(const struct option_use *use, const struct settings *given, const struct sandbox *existing);

/* How [KIT.]NAME speaks of one Kit's arg. A later kind wins over an earlier one. */
enum arg_match {
    MATCH_NONE,
    MATCH_NAME,
    MATCH_KIT_AND_NAME,
};

/* `kit` is a plan's record of a Kit, and KIT may be its name, its reference or its origin. */
enum arg_match kits_match_arg(struct slice target, const json_t *kit, const char *name);

int kits_add_args(const struct option_use *use, struct settings *settings, struct error *err);
bool kits_args_agree(const struct option_use *use, const struct settings *given, const struct sandbox *existing);

int kits_choose_template(const struct option_use *use, struct settings *settings, struct error *err);
/* Also reads --without-template. */
int kits_revise_template(const struct option_use *use, struct settings *settings, struct error *err);
bool kits_template_agrees(const struct option_use *use, const struct settings *given, const struct sandbox *existing);

/* For a recreate that names a workload. `ret_is_new` says that it has another origin than the one in `old_plan`. */
int kits_replace_workload(const struct sandbox_request *request, const json_t *old_plan, struct settings *settings,
                          bool *ret_is_new, struct error *err);

/* --allow-packages, as the user meets it. The setting "allowPackages" is absent unless the user chose. */
#pragma once

#include "cli/command.h"
#include "store/record.h"

int packages_from_args(const struct args *args, struct settings *settings, struct error *err);
/* By the user's choice, or by default. */
bool packages_are_wanted(const struct sandbox *sandbox);

/* Shows the sources and adds them to the draft's plan. Those that `previous`, unless null, lacked need approval. */
int packages_settle(const struct args *args, const json_t *previous, struct sandbox *draft, struct error *err);

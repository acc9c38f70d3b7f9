/* What the host provides to a sandbox beside files and a network: ports, sockets, CPU, memory and an SSH agent. */
#pragma once

#include "cli/command.h"
#include "cli/table.h"
#include "store/record.h"

/* The first two are the parts of the third that `recreate` takes too. */
extern const struct cli_option resource_options[], socket_options[], provision_options[];

int resources_from_args(const struct args *args, struct settings *settings, struct error *err);
/* Adds each --share-socket to those that `settings` has. */
int sockets_from_args(const struct args *args, struct settings *settings, struct error *err);
int provisions_from_args(const struct args *args, struct settings *settings, struct error *err);

/* For `inspect`: adds to its JSON, and shows what was added. */
void provisions_describe(const struct sandbox *sandbox, json_t *description);
void provisions_tabulate(const json_t *description, struct table *table);

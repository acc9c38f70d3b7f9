/* What sandboxes are called. */
#pragma once

#include "store/record.h"

/* The short name in a workload's reference: "shell" for "localhost:5000/team/shell:1.0". */
char *naming_agent(const char *reference);

/* Gives `draft` the name `wanted`, or with null a default one that no sandbox of another folder has. */
int naming_choose(const char *wanted, struct sandbox *draft, struct error *err);
/* Fails unless a sandbox may have this name. */
int naming_check(const char *name, struct error *err);

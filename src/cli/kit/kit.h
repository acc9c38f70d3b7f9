/* What the `kit` commands share. */
#pragma once

#include "base/json.h"
#include "cli/command.h"

extern const struct command command_kit_validate, command_kit_inspect, command_kit_resolve, command_kit_lock,
    command_kit_diff;
extern const struct command command_kit_pushed;
extern const struct command command_kit_init, command_kit_build, command_kit_push;

/* `kits` are [{name, kind, ref, digest}]. */
void kit_print_table(const json_t *kits);
/* A surface in plain words. `kits`, from a plan, say who asks; they may be null. */
void kit_print_surface(const json_t *surface, const json_t *kits);

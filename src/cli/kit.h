/* What the `kit` commands share. */
#pragma once

#include "base/json.h"
#include "cli/command.h"
#include "image/image.h"

extern const struct command command_kit_validate, command_kit_inspect, command_kit_resolve, command_kit_lock,
    command_kit_diff;
extern const struct command command_kit_pushed;
extern const struct command command_kit_init, command_kit_build, command_kit_push;

/* --pull */
extern const struct cli_option kit_pull_options[];
int kit_pull_from_args(const struct args *args, struct pull_options *ret, struct error *err);

void kit_print_json(const json_t *value);
/* One line, with whatever could steer a terminal spelled out. */
void kit_print_line(const char *format, ...) PRINTF_LIKE(1);
/* A surface in plain words. `kits`, from a plan, say who asks; they may be null. */
void kit_print_surface(const json_t *surface, const json_t *kits);

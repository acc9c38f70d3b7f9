/* A Kit's args: how they are declared, and which values they take (SPEC-v3 §6). */
#pragma once

#include "kit/shape.h"

enum arg_phase {
    ARGS_BUILD,
    ARGS_CREATE,
};

extern const struct shape shape_args;

enum arg_phase arg_phase_of(const json_t *declaration);

/*
 * {NAME: value} for each arg of `phase`: what `given` has, else the default, else "". `given` may be null.
 * `exports`, unless null, gains the variables that the args with a value set.
 */
int args_resolve(const json_t *declared, enum arg_phase phase, const json_t *given, json_t *exports,
                 json_t **ret_values, struct error *err);

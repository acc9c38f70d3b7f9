/* The variables by which programs find the sandbox's roots. The host sets them, and init refers to them. */
#pragma once

#include "base/defs.h"

struct trust_variable {
    const char *name;
    const char *value; /* null for one that kitbox does not set, but whose file must hold the CA if it is set */
    /* For one that names no bundle, but is a list of which `value` is to be the first part: what divides the parts. */
    const char *separator;
    bool names_bundle;
};

/* It ends with a row of zeros. */
extern const struct trust_variable trust_variables[];

#define TRUST_VARIABLES_EACH(row) for (const struct trust_variable *row = trust_variables; row->name; row++)

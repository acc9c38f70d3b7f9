/* A secret that has changed takes effect in the sandboxes that run. */
#pragma once

#include "secret/secrets.h"

/* Has the running sandboxes that use this secret apply it as it is now. */
int secret_announce(struct secret_name name, struct error *err);

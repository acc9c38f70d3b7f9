/* A running sandbox's root filesystem as an image, without what belongs to that one sandbox or to its mixins. */
#pragma once

#include "store/record.h"

/* `control` is a connection to its supervisor. Gives the digest of the image, which is then in the store. */
int snapshot_take(const struct sandbox *sandbox, int control, char **ret_digest, struct error *err);

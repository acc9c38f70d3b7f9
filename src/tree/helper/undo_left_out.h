/* What an undo cannot bring back, because its checkpoint left it out. */
#pragma once

#include "tree/helper/session.h"

/*
 * The result gets `lost`, the paths of such things that are gone or changed. One that was only renamed must not be deleted
 * as new: it stays in the tree that is returned for `want`, and is listed in `moved`, as {path, from}.
 */
const struct node *undo_keep_left_out(struct session *session, const struct node *have, const struct node *want);

/*
 * The two ways in which an undo on the host does not bring a git folder back as it was.
 *
 * A repository may have work trees elsewhere, which the undo does not reach. Their branches, indexes and objects stay,
 * and so do new refs and the stash.
 *
 * And a checkpoint that was taken while a sandbox ran may hold hooks and settings that it had planted, and that have
 * been disarmed since. Those do not come back armed.
 */
#pragma once

#include "tree/helper/session.h"

/* Changes `*want`, the tree that the folder is to get from `record`. The result lists what is `disarmed`. */
int undo_git_adjust(struct session *session, const json_t *record, const struct node *have, const struct node **want,
                    struct error *err);

/*
 * What the helpers do, with the members that each request has beyond those of tree/protocol.h. A result with changes has
 * the members of changes_describe(), which `most` and `printable` in the request shape.
 */
#pragma once

#include "tree/helper/session.h"

/*
 * "take": a checkpoint of the view, or else of the folder. With `onlyIfChanged` none is recorded that equals the newest.
 * The result has `checkpoint`, and the changes since the checkpoint `since`, or else only what is left out.
 */
int operation_take(struct session *session, struct error *err);
/* "begin": makes the folder the base of a new view, and fills the layer. The result has `needsHost`. */
int operation_begin(struct session *session, struct error *err);
/* "expire", perhaps as a `dryRun`. The result has `freed`. */
int operation_expire(struct session *session, struct error *err);
/*
 * "undo": goes back to the checkpoint `to`, or for a view without that to the host's folder. `workspace` is the path of
 * the work tree that it is for. The result has the changes that are taken back, `differs`, `disarmed` and, unless it is a
 * `dryRun`, `checkpoint`. Where nothing differs that is taken only with `othersFollow`, to stand for their undo.
 */
int operation_undo(struct session *session, struct error *err);
/* "list": the changes since the checkpoint `since`, or those of a view that are not applied. */
int operation_list(struct session *session, struct error *err);
/* "base": writes the one path of a view's base to the descriptor "text". The result has its `mode`, if it is there. */
int operation_read_base(struct session *session, struct error *err);
/* "held": the descriptor "text" has paths that each end in a NUL. The result's `held` says of each whether it is held. */
int operation_find_held(struct session *session, struct error *err);

/*
 * The rest need libgit2, which takes long to load, and are kitbox-diff's.
 *
 * "diff": as "list". Each change gets `added` and `removed`, or `binary`. With the descriptor "text", a patch
 * is written there, `color`ed or not, for a `terminal` or not, and with `prefix` before each path.
 */
int operation_diff(struct session *session, struct error *err);
/* "apply": as private_files_apply() in workspace/private_files.h. */
int operation_apply(struct session *session, struct error *err);

/* The work of "list", for "diff". */
int operation_find_changes(struct session *session, struct changes *ret, struct error *err);

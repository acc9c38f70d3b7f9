/* What an undo does to the bases of private workspaces. `target` is the checkpoint that it goes back to. */
#pragma once

#include "tree/helper/session.h"

/* Gives the view's base what `then` has at the user's paths. */
int bases_move(const struct session *session, const char *view, const struct node *then, struct error *err);
/* What an apply has brought over since is about to leave the host, so it must count as unapplied work again. */
int bases_take_back_applies(const struct session *session, const json_t *target, struct error *err);
/* Puts the bases that this would change in the request's record. With the next function, undoing the undo restores them. */
void bases_note(const struct session *session, const json_t *target);
int bases_restore(const struct session *session, const json_t *target, struct error *err);

/* The files of a view that the host has got through git. */
#pragma once

#include "tree/helper/session.h"

/*
 * Gives `*base` the view's side of the files that the descriptor "text" lists, if there is one. Each is a path, a NUL, the
 * SHA-256 in hex that the view's file must still have or nothing if it has none, and a NUL.
 */
int committed_settle(const struct session *session, const struct node *view, const struct node **base,
                     struct error *err);

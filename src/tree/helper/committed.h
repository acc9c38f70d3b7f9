/* The files of a view that the host has got through git. */
#pragma once

#include "tree/helper/session.h"

/*
 * Moves `*base` on for the files that the descriptor "text" lists, if there is one. Each has a path and a value, which both
 * end in a NUL. The value is one of:
 *
 *   a SHA-256 in hex   the base gets the view's file, if that still has it
 *   nothing            the base loses the file, if the view still lacks it
 *   "+" and a text     the base gets that text
 */
int committed_settle(const struct session *session, const struct node *view, const struct node **base,
                     struct error *err);

/* Lays a tree out as the lower layer of a private workspace, so that nothing which the host does later changes it. */
#pragma once

#include "base/error.h"
#include "tree/node.h"

/*
 * Makes a scan of the host's folder what a view can hold: every file is the user's, and none is set-id. What the user
 * could not read in a shared workspace is left out.
 */
void layer_drop_privileges(struct node *top);

/*
 * Fills the empty folder `layer` from `top`, which has just been scanned and stored. `top` becomes a scan of the
 * layer. `*ret_needs_host` tells whether anything is left out. Such things can then show through from a layer below.
 * Folders that hold none are opaque.
 */
int layer_fill(int layer, int objects, struct node *top, bool *ret_needs_host, struct error *err);

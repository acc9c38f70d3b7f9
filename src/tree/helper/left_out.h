/*
 * What a base leaves out is not in a private workspace's lower layer, so the host's own folder lies below that. These
 * keep what shows through from there apart from the sandbox's work.
 */
#pragma once

#include "tree/helper/session.h"

struct three_trees {
    const struct node *base, *host, *view;
};

/*
 * A name that the host has gained beside such a thing shows in a running sandbox, and is gone at its next start. Were it
 * taken into the base, it would then look deleted. This drops those from `tree`, which is the host's or the view's.
 */
const struct node *left_out_drop_shown(struct three_trees trees, const struct node *tree);
/*
 * Gives the base a folder that it left out, where the user asks for a path in it. What the host has not changed since the
 * copy was made is what the sandbox began with. Of the rest that is not known.
 */
const struct node *left_out_complete_base(const struct session *session, struct three_trees trees);

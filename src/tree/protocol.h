/*
 * A request to kitbox-checkpoint or kitbox-diff. Each serves one, as a message of base/message.h, and writes its result
 * to the descriptor "result" as JSON, since that may be larger than a message. Every request has:
 *
 *   op        see tree/helper/operations.h
 *   fds       the names of its descriptors, in order: "store", "result", and some of "folder" (the host's), "view" (a
 *             private workspace's), "layer" and "text"
 *   view      with that descriptor: its name in the store (tree/records.h)
 *   path      the folder's, on the host
 *   limit     in bytes, for one checkpoint, and again for the older ones together
 *   boot      the id of this boot of the host
 *   paths, ownState, held   lists of percent-encoded paths: those that the user chose, kitbox's own folders, and
 *             what the settings of the folder's repositories name
 *   record    what is known of the checkpoint that the operation may take (tree/records.h)
 */
#pragma once

#define CHECKPOINT_PROGRAM "kitbox-checkpoint"
#define DIFF_PROGRAM "kitbox-diff"

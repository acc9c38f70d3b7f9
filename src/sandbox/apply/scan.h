/*
 * Reads the refs of every repository in a folder that a sandbox wrote, without running git, which would obey the
 * repository's settings. The result is a list of records, each a kind and two values that end in a NUL:
 *
 *   tree      FOLDER POINTER   a work tree. POINTER is where its .git leads, as seen from there
 *   dir       FOLDER -         a git folder, which the records below are about
 *   head      TEXT -           an object id, or a ref's name
 *   common    POINTER -        for a linked worktree: its repository
 *   back      POINTER -        and its .git
 *   ref       NAME ID
 *   commit    ID KIND          one that may be on no branch: "stash" or "detached"
 *   shallow   ID -
 *   opaque    WHY STATE        some refs cannot be read. STATE changes when they do, if that can be told
 *
 * A FOLDER is "." or starts with "./". The values are not checked; state.h does that.
 */
#pragma once

#include "base/buf.h"
#include "base/error.h"

enum {
    SCAN_MAX_BYTES = 64 << 20, /* of the records, and of each file that is read */
};

/* Appends the records. The confined helper kitbox-refs does the reading. */
int git_scan(int folder, bool is_git_folder, struct buf *records, struct error *err);

/* For that helper: its argument, its work, and its parsers. */
#define SCAN_FILES "files"
#define SCAN_GIT_FOLDER "git-folder"
int git_scan_folder(int top, bool is_git_folder, struct buf *records);
void git_scan_packed_refs(struct slice text, struct buf *records);
void git_scan_head_log(struct slice text, bool is_submodule, struct buf *records);
void git_scan_stash_log(struct slice text, struct buf *records);

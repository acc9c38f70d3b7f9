/*
 * Both sides may commit a version of a file that they had in common without a commit: one that was changed when the copy was
 * made, or that an apply brought. If either has changed it further, git sees a conflict, since their history has no such
 * base. The merge of the files has it, so it is asked.
 */
#pragma once

#include "sandbox/apply/stage.h"

/*
 * Returns whether that version of `path` is known. `ret` gets its "MODE ID" on the stage, and stays null if there was no
 * such file.
 */
int seen_find(const struct stage *stage, const char *path, char **ret, struct error *err);
/* The merge of the files moves their base on, so each answer is kept until an apply has finished, which calls this. */
void seen_forget(const struct sandbox *sandbox);

/* What a result of workspace/private_files.h lists as uncovered. All paths are printable. */
#pragma once

#include "store/record.h"

/* Appends their full paths. */
void left_out_list_paths(const char *folder, const json_t *files, struct strv *paths);
/* The folder among them in which `path` lies, or null. Both are relative, and need not be printable. */
char *left_out_folder_of(const json_t *files, const char *path);
/*
 * Appends the folders that the sandbox may have written to: large ignored ones to one list, and the rest to the other. A
 * file that it has written is among the changes, whatever its size.
 */
void left_out_list_changed(const struct sandbox *sandbox, const char *folder, const json_t *files, struct strv *ignored,
                           struct strv *others);

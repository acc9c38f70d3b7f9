/* What a result of workspace/private_files.h lists as uncovered. All paths are printable. */
#pragma once

#include "store/record.h"

/* Appends their full paths. */
void left_out_list_paths(const char *folder, const json_t *files, struct strv *paths);
/* Appends those that the sandbox may have written to: large ignored folders to one list, and the rest to the other. */
void left_out_list_changed(const struct sandbox *sandbox, const char *folder, const json_t *files, struct strv *ignored,
                           struct strv *others);

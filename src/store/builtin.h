/* The Kits that come with kitbox. They lie in kits/ beside the programs, or in share/kitbox/kits once installed. */
#pragma once

#include "base/error.h"
#include "base/strv.h"

/* Apart from `host`, which has no descriptor. */
bool builtin_exists(const char *name);
void builtin_list(struct strv *list);
/* The real path of their folder, or null. */
char *builtin_folder(void);
int builtin_descriptor(const char *name, char **ret_path, struct error *err);

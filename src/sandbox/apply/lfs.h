/* Git LFS keeps the content of large files in the git folder, in files that are named by their SHA-256. */
#pragma once

#include "sandbox/apply/news.h"

/* Copies those that the host's repository, whose git folder is `common`, lacks. Each is checked against its name. */
int lfs_deliver(const struct private_views *views, const struct news *news, const char *common, struct error *err);

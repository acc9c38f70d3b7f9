/* Answers the kernel's requests, one at a time, with the operations of files.h. */
#pragma once

#include "guard/helper/fuse_api.h"

/* Takes the descriptor of a mounted connection. `cache_s` is how long the kernel may trust a watched folder. */
struct fuse_session *serve_begin(int device, double cache_s);

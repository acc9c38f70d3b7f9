/* A repository made with `git clone --shared` or `--reference` borrows objects from another, which git needs inside too. */
#pragma once

#include "sandbox/private/views.h"

/* Warns of each such store that the sandbox will not see. */
void borrowed_warn(const struct settings *settings, const struct private_view *view);

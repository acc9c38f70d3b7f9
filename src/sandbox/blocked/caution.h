/* What the user should know before allowing a need, beyond the name that it shows. */
#pragma once

#include "sandbox/blocked/need.h"

/* What it opens beyond what it seems to, as in "opens a port of this machine", or null. That takes approval. */
char *caution_for(const struct need *need);
/* "sends your SERVICE credential" if the proxy would add one to it, or null. */
char *caution_about_credential(const struct sandbox *sandbox, const struct need *need);

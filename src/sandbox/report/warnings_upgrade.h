#pragma once

/* Moves into the store of base/warnings.h whatever kitbox 0.1 has left for the next command to print. */
void warnings_upgrade(void);

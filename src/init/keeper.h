/* kitbox-init's part beside a VM, on the host. */
#pragma once

#include "wire/keeper.h"

int keeper_main(void);

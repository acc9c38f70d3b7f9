#include "isolate/kind.h"

#include <stddef.h>

const char *const isolation_names[] = { [ISOLATION_NS] = "ns", [ISOLATION_VM] = "vm", NULL };

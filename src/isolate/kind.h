/* The back ends, by name. */
#pragma once

enum isolation {
    ISOLATION_NS = 1,
    ISOLATION_VM,
};

/* "ns" and "vm", at those indexes. A null ends it. */
extern const char *const isolation_names[];

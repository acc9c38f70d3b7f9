#include "base/secrecy.h"

#include <jansson.h>
#include <malloc.h>
#include <sys/resource.h>

#include "base/fs.h"

void free_wiped(void *block)
{
    if (block)
        explicit_bzero(block, malloc_usable_size(block));
    free(block);
}

void secrecy_begin(void)
{
    json_set_alloc_funcs(malloc, free_wiped);
    setrlimit(RLIMIT_CORE, &(struct rlimit){ 0, 0 });
    /* The kernel ignores that limit for a crash handler. Being undumpable would stop the writing of id maps. */
    write_text_at(AT_FDCWD, "/proc/self/coredump_filter", "0");
}

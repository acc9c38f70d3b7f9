/*
 * Linked into the programs of a sanitized build. They start with an empty environment, often without standard error,
 * and some then lose the right to open files. So each maps one file first, and copies any report into that.
 */
#include <fcntl.h>
#include <stdatomic.h>
#include <sys/mman.h>

#include "base/defs.h"

/* tests/world/sanitizer.py makes and reads it. */
#define REPORTS_PATH "/run/sanitizer-reports"

static struct {
    _Atomic uint32_t len;
    char text[(1 << 20) - sizeof(uint32_t)];
} * reports;

void sanitizer_hook(void);

__attribute__((constructor)) void sanitizer_hook(void)
{
    AUTO_CLOSE int fd = open(REPORTS_PATH, O_RDWR | O_CLOEXEC);
    void *mapped = mmap(NULL, sizeof *reports, PROT_READ | PROT_WRITE, MAP_SHARED, fd, 0);
    reports = mapped == MAP_FAILED ? NULL : mapped;
}

void __sanitizer_on_print(const char *text);
const char *__asan_default_options(void);

void __sanitizer_on_print(const char *text)
{
    for (; reports && *text; text++) {
        uint32_t at = reports->len++;
        if (at < sizeof reports->text)
            reports->text[at] = *text;
    }
}

/* LeakSanitizer needs ptrace(), which confined programs lack. The unit tests and the fuzzers look for leaks. */
const char *__asan_default_options(void)
{
    return "detect_leaks=0";
}

#include "fuzz.h"

#include <stdio.h>
#include <sys/mman.h>
#include <sys/socket.h>

#include "base/digest.h"
#include "base/fs.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    fuzz((struct slice){ (const char *)data, size });
    return 0;
}

static int report_fd;

/* libFuzzer closes standard error to silence the target. */
__attribute__((constructor(101))) static void keep_stderr(void)
{
    report_fd = dup(STDERR_FILENO);
}

void check_failed(const char *property, const char *file, int line)
{
    dprintf(report_fd, "%s:%d: this does not hold: %s\n", file, line, property);
    abort();
}

unsigned take_choice(struct slice *in, unsigned count)
{
    uint32_t byte;
    return slice_take_uint(in, 1, &byte) ? byte % count : 0;
}

char *take_text(struct slice *in, char separator)
{
    struct slice field = slice_of("");
    slice_take_field(in, separator, &field);
    return xstrndup(field.data, field.len);
}

struct slice take_piece(struct slice *in, size_t step)
{
    struct slice piece = slice_of("");
    slice_take(in, step > 0 ? MIN(step, in->len) : in->len, &piece);
    return piece;
}

void add_described(struct buf *out, const char *text, struct slice described)
{
    AUTO_FREE char *digest = digest_of(described);
    for (; *text; text++)
        if (*text == '@')
            buf_printf(out, "\"digest\":\"%s\",\"size\":%zu", digest, described.len);
        else
            buf_add_char(out, *text);
}

bool holds_text(struct slice bytes, const char *text)
{
    return bytes.len > 0 && memmem(bytes.data, bytes.len, text, strlen(text));
}

int open_pair(int *ret_other)
{
    int pair[2];
    CHECK(socketpair(AF_UNIX, SOCK_STREAM | SOCK_NONBLOCK | SOCK_CLOEXEC, 0, pair) == 0);
    *ret_other = pair[1];
    return pair[0];
}

int file_of(struct slice contents)
{
    int fd = memfd_create("input", MFD_CLOEXEC);
    CHECK(fd >= 0 && write_all(fd, contents.data, contents.len) >= 0 && lseek(fd, 0, SEEK_SET) == 0);
    return fd;
}

bool succeeded(int r, struct error *err)
{
    CHECK(r >= 0 || (err->message && *err->message));
    error_clear(err);
    return r >= 0;
}

void read_back(int fd, struct buf *out)
{
    CHECK(lseek(fd, 0, SEEK_SET) == 0 && read_all(fd, SIZE_MAX / 2, out) >= 0);
}

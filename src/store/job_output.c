#include "store/job_output.h"

#include <sys/stat.h>

#include "base/alloc.h"
#include "base/fs.h"

enum {
    READ_BYTES = 2 * FRAME_MAX_PAYLOAD, /* more than any frame */
};

struct job_output job_output_of(int dir, uint32_t id)
{
    return (struct job_output){ .dir = dir, .id = id, .file = -1 };
}

void job_output_close(struct job_output *output)
{
    close_fd(&output->file);
}

static char *file_name(const struct job_output *output, uint32_t number)
{
    return xasprintf("%u.%u.out", output->id, number);
}

/* An empty file, which a full disk still takes. */
static char *cut_mark_name(const struct job_output *output)
{
    return xasprintf("%u.cut", output->id);
}

static void move_to(struct job_output *output, uint32_t number)
{
    close_fd(&output->file);
    output->number = number;
    output->offset = 0;
}

static bool append(struct job_output *writer, struct slice frames)
{
    if (writer->offset + frames.len > JOB_OUTPUT_FILE_BYTES) {
        move_to(writer, writer->number + 1);
        AUTO_FREE char *oldest = file_name(writer, writer->number - JOB_OUTPUT_FILES);
        if (writer->number >= JOB_OUTPUT_FILES)
            unlinkat(writer->dir, oldest, 0);
    }
    if (writer->file < 0) {
        AUTO_FREE char *name = file_name(writer, writer->number);
        writer->file = openat(writer->dir, name, O_WRONLY | O_CREAT | O_APPEND | O_CLOEXEC, 0600);
    }
    if (write_all(writer->file, frames.data, frames.len) < 0) {
        (void)!ftruncate(writer->file, (off_t)writer->offset);
        return false;
    }
    writer->offset += frames.len;
    return true;
}

/* The notice goes only with the output that follows it, or notices would use up what room is left. */
void job_output_write(struct job_output *writer, enum frame_type type, struct slice payload)
{
    bool was_cut = writer->lost > 0;
    AUTO_BUF struct buf frames = { 0 };
    if (was_cut) {
        AUTO_FREE char *text = xasprintf("%llu bytes of output are missing here, since the disk had no room for them",
                                         (unsigned long long)writer->lost);
        frame_add(&frames, FRAME_NOTICE, slice_of(text));
    }
    frame_add(&frames, type, payload);
    writer->lost = append(writer, buf_slice(&frames)) ? 0 : writer->lost + payload.len;
    if (was_cut == (writer->lost > 0))
        return;
    AUTO_FREE char *mark = cut_mark_name(writer);
    if (was_cut)
        unlinkat(writer->dir, mark, 0);
    else
        mknodat(writer->dir, mark, S_IFREG | 0600, 0);
}

void job_output_tell_of_cut(const struct job_output *reader, struct buf *frames)
{
    AUTO_FREE char *mark = cut_mark_name(reader);
    if (faccessat(reader->dir, mark, F_OK, 0) == 0)
        frame_add(frames, FRAME_NOTICE, slice_of("output is missing here, since the disk had no room for it"));
}

/* Returns 0 if there is none. */
static uint32_t find_later_file(const struct job_output *reader)
{
    AUTO_STRV struct strv names = { 0 };
    list_dir_at(reader->dir, ".", &names);
    AUTO_FREE char *prefix = xasprintf("%u.", reader->id);
    uint32_t lowest = 0;
    STRV_EACH(name, &names) {
        struct slice rest = slice_of(name), digits;
        uint64_t number;
        if (slice_take_prefix(&rest, prefix) && slice_take_field(&rest, '.', &digits) && slice_is(rest, "out") &&
            slice_to_uint(digits, INT32_MAX, &number) && number > reader->number && (lowest == 0 || number < lowest))
            lowest = (uint32_t)number;
    }
    return lowest;
}

/* A frame that is still being written, or that a crash has torn, is left. */
static int read_frames(struct job_output *reader, struct buf *frames)
{
    if (reader->file < 0) {
        AUTO_FREE char *name = file_name(reader, reader->number);
        reader->file = openat(reader->dir, name, O_RDONLY | O_CLOEXEC);
    }
    if (reader->file < 0)
        return errno == ENOENT ? 0 : negative_errno();
    char *room = buf_reserve(frames, READ_BYTES);
    ssize_t n = pread(reader->file, room, READ_BYTES, (off_t)reader->offset);
    if (n < 0)
        return negative_errno();
    struct slice rest = { room, (size_t)n }, payload;
    while (frame_take(&rest, &payload) > 0) {
    }
    size_t whole = (size_t)n - rest.len;
    buf_commit(frames, whole);
    reader->offset += whole;
    return whole > 0;
}

int job_output_read(struct job_output *reader, struct buf *frames)
{
    for (;;) {
        int r = read_frames(reader, frames);
        uint32_t later = r == 0 ? find_later_file(reader) : 0;
        if (later == 0)
            return r;
        /* The writer may have added to this file just before it began the later one. */
        r = read_frames(reader, frames);
        if (r != 0)
            return r;
        bool has_gap = reader->file < 0 || later > reader->number + 1;
        move_to(reader, later);
        if (has_gap) {
            AUTO_FREE char *text = xasprintf("output is missing here, since a job keeps only its last %d MiB",
                                             JOB_OUTPUT_FILES * (JOB_OUTPUT_FILE_BYTES >> 20));
            frame_add(frames, FRAME_NOTICE, slice_of(text));
            return 1;
        }
    }
}

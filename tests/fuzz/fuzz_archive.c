/*
 * Input: a form, then the archive that `template load` reads, or its members, one a line. Those are "NAME=CONTENT",
 * where "@" stands for the digest and size of the member before, or "NAME>TARGET". No name may be used as a path,
 * and an image that is accepted must be whole.
 */
#include <pthread.h>

#include "base/digest.h"
#include "base/fs.h"
#include "base/message.h"
#include "base/process.h"
#include "fuzz.h"
#include "image/helper/image_archive.h"
#include "image/store.h"
#include "scratch.h"

static void add_member(struct archive *tar, struct slice line, struct buf *before)
{
    AUTO_FREE char *text = take_text(&line, '\0');
    AUTO_FREE char *name = xstrndup(text, strcspn(text, "=>"));
    const char *rest = text + strlen(name);
    struct buf content = { 0 };
    if (*rest == '=')
        add_described(&content, rest + 1, buf_slice(before));

    struct archive_entry *header = archive_entry_new();
    archive_entry_set_pathname(header, name);
    archive_entry_set_filetype(header, *rest == '=' ? AE_IFREG : *rest ? AE_IFLNK : AE_IFDIR);
    archive_entry_set_symlink(header, *rest == '>' ? rest + 1 : NULL);
    archive_entry_set_size(header, (la_int64_t)content.len);
    if (archive_write_header(tar, header) >= ARCHIVE_WARN && content.len > 0)
        archive_write_data(tar, content.data, content.len);
    archive_entry_free(header);
    buf_free(before);
    *before = content;
}

static int archive_of(struct slice lines)
{
    int fd = file_of(slice_of(""));
    CLEANUP(free_archive) struct archive *tar = archive_write_new();
    AUTO_BUF struct buf before = { 0 };
    CHECK(archive_write_set_format_gnutar(tar) == ARCHIVE_OK && archive_write_open_fd(tar, fd) == ARCHIVE_OK);
    for (struct slice line; before.len < 1 << 16 && slice_take_field(&lines, '\n', &line);)
        add_member(tar, line, &before);
    CHECK(archive_write_close(tar) == ARCHIVE_OK && lseek(fd, 0, SEEK_SET) == 0);
    return fd;
}

static void check_image(const char *digest)
{
    AUTO_IMAGE struct image image = { 0 };
    struct error err = { 0 };
    CHECK(image_load_stored(digest, &image, &err) == 0);
    JSON_EACH(layer, image.layers) {
        AUTO_BUF struct buf bytes = { 0 };
        AUTO_CLOSE int blob = store_open_blob(json_get_text(layer, "digest"));
        read_back(blob, &bytes);
        AUTO_FREE char *actual = digest_of(buf_slice(&bytes));
        CHECK(streq(actual, json_get_text(layer, "digest")));
    }
}

struct splitter {
    int archive, channel;
};

static void *split(void *context)
{
    const struct splitter *splitter = context;
    AUTO_ERROR struct error err = { 0 };
    message_send_result(splitter->channel, split_archive(splitter->archive, splitter->channel, &err), &err);
    return NULL;
}

/* As operation_load(), with a thread in place of the confined process. */
static int load(int archive, json_t *reply, struct error *err)
{
    AUTO_CLOSE int ours = -1, theirs = -1;
    CHECK(make_socket_pair(&ours, &theirs, err) == 0);
    struct splitter splitter = { archive, theirs };
    pthread_t thread;
    CHECK(pthread_create(&thread, NULL, split, &splitter) == 0);
    int r = load_split_archive(ours, reply, err);
    close_fd(&ours);
    CHECK(pthread_join(thread, NULL) == 0);
    return r;
}

void fuzz(struct slice input)
{
    AUTO_CLOSE int archive = take_choice(&input, 2) ? archive_of(input) : file_of(input);
    AUTO_SCRATCH UNUSED int home = scratch_begin();
    AUTO_JSON json_t *reply = json_object();
    struct error err = { 0 };
    if (!succeeded(load(archive, reply, &err), &err))
        return;
    CHECK(json_array_size(json_object_get(reply, "images")) > 0);
    JSON_EACH(found, json_object_get(reply, "images"))
        check_image(json_get_text(found, "digest"));
}

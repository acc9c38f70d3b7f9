/* A tree of files from a sandbox, into a folder as for `cp` and into a layer as for `save`. */
#include <arpa/inet.h>
#include <ftw.h>

#include "base/fs.h"
#include "fuzz.h"
#include "fuzz_init.h"
#include "image/helper/blob.h"
#include "image/helper/operations.h"
#include "scratch.h"
#include "wire/init.h"
#include "wire/walk.h"

#define SECRET "made-up-secret"

enum {
    MAX_LAYER_BYTES = 1 << 20,
    OPEN_FOLDERS = 16,
};

/* These take the place of the image store. */

void blob_free(UNUSED struct blob *blob)
{
}

int blob_begin(UNUSED struct blob *blob, UNUSED struct error *err)
{
    return 0;
}

int blob_add(struct blob *blob, struct slice bytes, struct error *err)
{
    blob->size += bytes.len;
    return blob->size > MAX_LAYER_BYTES ? error_set(err, -ENOSPC, "the disk is full") : 0;
}

int blob_commit(UNUSED struct blob *blob, UNUSED const char *media_type, json_t **ret, UNUSED struct error *err)
{
    *ret = json_pack("{s:s}", "digest", "");
    return 0;
}

int blob_put_json(json_t *document, const char *media_type, json_t **ret, struct error *err)
{
    json_decref(document);
    return blob_commit(NULL, media_type, ret, err);
}

int blob_put_manifest(UNUSED json_t *config, UNUSED json_t *layers, json_t **ret, struct error *err)
{
    return blob_commit(NULL, NULL, ret, err);
}

struct search {
    struct buf file;
    bool found;
};

static int enter(void *context, const struct walk_entry *entry, size_t depth, UNUSED struct error *err)
{
    CHECK(depth < WALK_MAX_DEPTH && (depth == 0 || (!strchr(entry->name, '/') && !streq(entry->name, ".."))));
    buf_free(&((struct search *)context)->file);
    return 0;
}

static int content(void *context, struct slice bytes, UNUSED struct error *err)
{
    struct search *search = context;
    buf_add(&search->file, bytes.data, bytes.len);
    search->found |= holds_text(buf_slice(&search->file), SECRET);
    return 0;
}

static int leave(UNUSED void *context, UNUSED size_t depth, UNUSED struct error *err)
{
    return 0;
}

/* No file with a secret is saved, however its contents are cut into frames. */
static void check_save(int stream)
{
    AUTO_JSON json_t *request = json_pack("{s:{}, s:{s:s}}", "config", "secrets", "service", SECRET);
    AUTO_JSON json_t *reply = json_object();
    struct search search = { 0 };
    struct error err = { 0 };
    CHECK(lseek(stream, 0, SEEK_SET) == 0);
    bool is_tree =
        succeeded(walk_receive(stream, &(struct walk_visitor){ enter, content, leave }, &search, &err), &err);
    buf_free(&search.file);
    CHECK(lseek(stream, 0, SEEK_SET) == 0 && dup2(stream, STDIN_FILENO) >= 0);
    CHECK(operation_capture(request, reply, &err) < 0 || (is_tree && !search.found));
    error_clear(&err);
}

static int check_file(const char *path, const struct stat *st, UNUSED int type, struct FTW *place)
{
    CHECK(S_ISREG(st->st_mode) || S_ISDIR(st->st_mode) || S_ISLNK(st->st_mode));
    CHECK(!(st->st_mode & (S_ISUID | S_ISGID)) && st->st_uid == geteuid() &&
          (S_ISDIR(st->st_mode) || st->st_nlink == 1));
    CHECK(place->level != 1 || streq(path + place->base, "copy"));
    return 0;
}

/* The second copy meets the links that the first has made. */
static void check_copy(int stream)
{
    UNUSED AUTO_SCRATCH int folder = scratch_begin();
    AUTO_ERROR struct error err = { 0 };
    for (int r = 0, copies = 0; copies < 2 && r >= 0; copies++) {
        r = walk_extract(stream, SCRATCH_INSIDE, false, "copy", NULL, &err);
        CHECK(r != -EROFS && r != -EXDEV);
    }
    CHECK(nftw(SCRATCH_INSIDE, check_file, OPEN_FOLDERS, FTW_PHYS) == 0 || errno == ENAMETOOLONG);
}

void fuzz_tree(struct slice stream)
{
    AUTO_CLOSE int fd = file_of(stream);
    check_copy(fd);
    check_save(fd);
}

static void spell_entry(struct slice text, struct buf *out)
{
    uint32_t mode = take_choice(&text, 16) << 12 | 06755, size = take_choice(&text, 256);
    const uint32_t numbers[] = { htonl(mode), 0, 0, 0, htonl(size), 0, 0 };
    buf_add(out, numbers, sizeof numbers);
    for (int i = 0; i < 2; i++) {
        AUTO_FREE char *string = take_text(&text, '>');
        buf_add(out, string, strlen(string) + 1);
    }
    buf_add(out, text.data, text.len);
}

void fuzz_spelled_tree(struct slice input)
{
    AUTO_BUF struct buf stream = { 0 };
    for (struct slice text; slice_take_field(&input, '|', &text);) {
        uint32_t type = take_choice(&text, 16);
        AUTO_BUF struct buf payload = { 0 };
        if (type == FRAME_ENTRY)
            spell_entry(text, &payload);
        else
            buf_add(&payload, text.data, text.len);
        buf_add(&stream, &(uint32_t){ htonl(type << 24 | (uint32_t)payload.len) }, sizeof(uint32_t));
        buf_add(&stream, buf_str(&payload), payload.len);
    }
    fuzz_tree(buf_slice(&stream));
}

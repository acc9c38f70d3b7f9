#include "tree/objects.h"

/* OpenSSL's newer interface reads its settings and loads its providers, which would add milliseconds to every start. */
#define OPENSSL_SUPPRESS_DEPRECATED
#include <openssl/sha.h>
#include <stdatomic.h>
#include <stdio.h>

#include "base/alloc.h"
#include "base/fs.h"

enum {
    PIECE_BYTES = 128 << 10
};

static const char digits[] = "0123456789abcdef";
static atomic_uint_least64_t bytes_added;

struct object_name object_name_of(const struct hash *hash)
{
    struct object_name name = { { digits[hash->bytes[0] >> 4], '/' } };
    for (size_t i = 0; i < HASH_BYTES; i++) {
        name.text[2 + 2 * i] = digits[hash->bytes[i] >> 4];
        name.text[3 + 2 * i] = digits[hash->bytes[i] & 15];
    }
    return name;
}

bool hash_parse(const char *hex, struct hash *ret)
{
    if (!hex || strlen(hex) != 2 * sizeof *ret || strspn(hex, digits) != 2 * sizeof *ret)
        return false;
    for (size_t i = 0; i < HASH_BYTES; i++)
        ret->bytes[i] =
            (uint8_t)((strchr(digits, hex[2 * i]) - digits) << 4 | (strchr(digits, hex[2 * i + 1]) - digits));
    return true;
}

uint64_t objects_bytes_added(void)
{
    return bytes_added;
}

struct hash hash_of(struct slice bytes)
{
    SHA256_CTX digest;
    struct hash hash;
    SHA256_Init(&digest);
    SHA256_Update(&digest, bytes.data, bytes.len);
    SHA256_Final(hash.bytes, &digest);
    return hash;
}

struct copy {
    int from, to; /* `to` may be -1 */
    uint64_t most;
    uint64_t size;
    struct hash hash;
    bool is_unreadable;
};

static int copy_and_hash(struct copy *copy)
{
    SHA256_CTX digest;
    SHA256_Init(&digest);
    char piece[PIECE_BYTES];
    for (copy->size = 0; copy->size < copy->most;) {
        ssize_t n = pread(copy->from, piece, MIN(sizeof piece, copy->most - copy->size), (off_t)copy->size);
        copy->is_unreadable = n < 0;
        if (n < 0)
            return negative_errno();
        if (n == 0)
            break;
        copy->size += (uint64_t)n;
        SHA256_Update(&digest, piece, (size_t)n);
        int r = copy->to < 0 ? 0 : write_all(copy->to, piece, (size_t)n);
        if (r < 0)
            return r;
    }
    SHA256_Final(copy->hash.bytes, &digest);
    return 0;
}

bool object_is_whole(int objects, const struct hash *hash, uint64_t size)
{
    struct stat st;
    return fstatat(objects, object_name_of(hash).text, &st, 0) == 0 && (uint64_t)st.st_size == size;
}

static int make_folder_for(int objects, const struct object_name *name)
{
    return mkdirat(objects, (char[]){ name->text[0], '\0' }, 0700) < 0 && errno != EEXIST ? negative_errno() : 0;
}

static mode_t mode_for(const struct stat *like)
{
    return like ? (like->st_mode & ACCESSPERMS) | S_IRUSR : S_IRUSR;
}

static void copy_time(int file, const struct stat *like)
{
    if (like)
        futimens(file, (struct timespec[]){ { .tv_nsec = UTIME_OMIT }, like->st_mtim });
}

/* Returns -EEXIST if the object is there, and whole. */
static int create_object(int objects, const struct hash *hash, uint64_t size, const struct stat *like)
{
    struct object_name name = object_name_of(hash);
    for (int tries = 0; tries < 64; tries++) {
        int file = openat(objects, name.text, O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, mode_for(like));
        if (file >= 0)
            return file;
        int r = negative_errno();
        if (r == -ENOENT)
            r = make_folder_for(objects, &name);
        else if (r == -EEXIST && !object_is_whole(objects, hash, size))
            r = unlinkat(objects, name.text, 0) < 0 && errno != ENOENT ? negative_errno() : 0;
        if (r < 0)
            return r;
    }
    return -EBUSY;
}

/* Two threads with the same contents may take each other's file for a short one. The last then leaves a whole one. */
static int put_bytes(int objects, struct slice contents, const struct stat *like, struct hash *ret)
{
    *ret = hash_of(contents);
    if (objects < 0)
        return 0;
    AUTO_CLOSE int file = create_object(objects, ret, contents.len, like);
    if (file < 0)
        return file == -EEXIST ? 0 : file;
    int r = write_all(file, contents.data, contents.len);
    copy_time(file, like);
    bytes_added += contents.len;
    return r;
}

int object_put(int objects, struct slice contents, struct hash *ret)
{
    return put_bytes(objects, contents, NULL, ret);
}

static int name_object(int objects, const char *temporary, const struct copy *copy)
{
    if (object_is_whole(objects, &copy->hash, copy->size))
        return 0;
    struct object_name name = object_name_of(&copy->hash);
    int r = make_folder_for(objects, &name);
    if (r < 0)
        return r;
    if (renameat(objects, temporary, objects, name.text) < 0)
        return negative_errno();
    bytes_added += copy->size;
    return 0;
}

/* The name is known only at the end. The file is written in one of the objects' folders, where a sweep finds it. */
static int put_large(int objects, const struct stat *like, struct copy *copy)
{
    if (objects < 0)
        return copy_and_hash(copy);
    int r = make_folder_for(objects, &(struct object_name){ "0" });
    if (r < 0)
        return r;
    AUTO_FREE char *temporary = temporary_name("0/new");
    AUTO_CLOSE int file = openat(objects, temporary, O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, mode_for(like));
    if (file < 0)
        return negative_errno();
    copy->to = file;
    r = copy_and_hash(copy);
    copy_time(file, like);
    if (r == 0)
        r = name_object(objects, temporary, copy);
    unlinkat(objects, temporary, 0);
    return r;
}

static int put_small(int objects, const struct stat *like, struct copy *copy)
{
    char contents[PIECE_BYTES];
    for (ssize_t n = 1; n > 0 && copy->size < copy->most; copy->size += (uint64_t)n) {
        n = read(copy->from, contents + copy->size, copy->most - copy->size);
        copy->is_unreadable = n < 0;
        if (n < 0)
            return negative_errno();
    }
    return put_bytes(objects, (struct slice){ contents, copy->size }, like, &copy->hash);
}

int object_put_file(int objects, int file, const struct stat *st, struct node *node, bool *ret_unreadable)
{
    struct copy copy = { .from = file, .to = -1, .most = (uint64_t)st->st_size };
    int r = copy.most <= PIECE_BYTES ? put_small(objects, st, &copy) : put_large(objects, st, &copy);
    *ret_unreadable = copy.is_unreadable;
    if (r < 0)
        return r;
    node->hash = copy.hash;
    node->size = copy.size;
    node->has_hash = true;
    return 0;
}

int object_read(int objects, const struct hash *hash, size_t limit, struct buf *out)
{
    int r = read_file_at(objects, object_name_of(hash).text, limit, out);
    if (r < 0)
        return r == -ENOENT ? -EBADMSG : r;
    struct hash found = hash_of(buf_slice(out));
    return hash_equal(&found, hash) ? 0 : -EBADMSG;
}

int object_copy_out(int objects, const struct hash *hash, int file)
{
    AUTO_CLOSE int object = openat(objects, object_name_of(hash).text, O_RDONLY | O_CLOEXEC);
    if (object < 0)
        return errno == ENOENT ? -EBADMSG : negative_errno();
    struct copy copy = { .from = object, .to = file, .most = UINT64_MAX };
    int r = copy_and_hash(&copy);
    if (r < 0)
        return r;
    return hash_equal(&copy.hash, hash) ? 0 : -EBADMSG;
}

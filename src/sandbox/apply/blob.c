#include "sandbox/apply/blob.h"

#include <limits.h>
#include <sha1.h>

#include "base/alloc.h"
#include "base/fs.h"

enum {
    FILE_LIMIT = 256 << 20,
};

/* Returns git's mode, or null. */
static const char *read_leaf(int folder, const char *name, mode_t mode, struct buf *contents)
{
    if (S_ISLNK(mode)) {
        ssize_t len = readlinkat(folder, name, buf_reserve(contents, PATH_MAX), PATH_MAX);
        buf_commit(contents, (size_t)MAX(len, 0));
        return len > 0 ? "120000" : NULL;
    }
    AUTO_CLOSE int file = S_ISREG(mode) ? open_beneath(folder, name, O_RDONLY | O_NONBLOCK | O_NOCTTY) : -EINVAL;
    if (file < 0 || read_all(file, FILE_LIMIT, contents) < 0)
        return NULL;
    return mode & S_IXUSR ? "100755" : "100644";
}

static bool has_id(const struct buf *contents, const char *id)
{
    AUTO_FREE char *header = xasprintf("blob %zu", contents->len);
    char hex[SHA256_DIGEST_STRING_LENGTH];
    if (strlen(id) == SHA256_DIGEST_STRING_LENGTH - 1) {
        SHA2_CTX digest;
        SHA256Init(&digest);
        SHA256Update(&digest, (const uint8_t *)header, strlen(header) + 1);
        SHA256Update(&digest, (const uint8_t *)buf_str(contents), contents->len);
        return streq(SHA256End(&digest, hex), id);
    }
    SHA1_CTX digest;
    SHA1Init(&digest);
    SHA1Update(&digest, (const uint8_t *)header, strlen(header) + 1);
    SHA1Update(&digest, (const uint8_t *)buf_str(contents), contents->len);
    return streq(SHA1End(&digest, hex), id);
}

bool blob_equals_file(const char *entry, int folder, const char *name, char ret_hex[SHA256_DIGEST_STRING_LENGTH])
{
    *ret_hex = '\0';
    if (folder < 0)
        return !entry && (folder == -ENOENT || folder == -ENOTDIR);
    struct stat st;
    if (fstatat(folder, name, &st, AT_SYMLINK_NOFOLLOW) < 0)
        return !entry && errno == ENOENT;
    if (!entry)
        return S_ISDIR(st.st_mode);
    AUTO_BUF struct buf contents = { 0 };
    const char *mode = st.st_size <= FILE_LIMIT ? read_leaf(folder, name, st.st_mode, &contents) : NULL;
    if (!mode || !after_prefix(entry, mode) || !has_id(&contents, strchr(entry, ' ') + 1))
        return false;
    SHA256Data((const uint8_t *)buf_str(&contents), contents.len, ret_hex);
    return true;
}

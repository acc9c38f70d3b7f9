#include "init/trust_files.h"

#include <libgen.h>

#include "base/alloc.h"
#include "base/base64.h"
#include "base/error.h"
#include "base/fs.h"
#include "base/text.h"
#include "trust/hash.h"

enum {
    PEM_LINE_BYTES = 48,
};

void roots_free(struct roots *roots)
{
    for (size_t i = 0; i < roots->count; i++) {
        free(roots->items[i].name);
        buf_free(&roots->items[i].der);
        buf_free(&roots->items[i].pem);
    }
    free(roots->items);
}

static void write_pem(struct slice der, struct buf *pem)
{
    buf_add_str(pem, "-----BEGIN CERTIFICATE-----\n");
    for (struct slice part; der.len > 0 && slice_take(&der, MIN(der.len, (size_t)PEM_LINE_BYTES), &part);) {
        AUTO_FREE char *line = base64_encode(part);
        buf_printf(pem, "%s\n", line);
    }
    buf_add_str(pem, "-----END CERTIFICATE-----\n");
}

bool roots_add(struct roots *roots, struct slice base64)
{
    struct certificate root = { 0 };
    struct certificate_names names;
    if (!base64_decode(base64, &root.der) || !certificate_read_names(buf_slice(&root.der), &names)) {
        buf_free(&root.der);
        return false;
    }
    uint8_t digest[SHA256_BYTES];
    hash_sha256(buf_slice(&root.der), digest);
    AUTO_FREE char *hex = text_hex(digest, sizeof digest);
    root.name = xasprintf("kitbox-%.16s", hex);
    write_pem(buf_slice(&root.der), &root.pem);
    roots->items = xreallocarray(roots->items, roots->count + 1, sizeof root);
    roots->items[roots->count++] = root;
    return true;
}

int roots_add_file(struct roots *roots, const char *path)
{
    AUTO_BUF struct buf text = { 0 };
    int r = store_read(path, &text);
    struct pem_block block;
    for (struct slice rest = buf_slice(&text); r == 0 && pem_take_certificate(&rest, &block);)
        roots_add(roots, block.base64);
    return r;
}

bool roots_extend_bundle(const struct roots *roots, struct buf *bundle)
{
    size_t before = bundle->len;
    for (size_t i = 0; i < roots->count; i++)
        if (!store_contains(bundle, &roots->items[i].pem))
            buf_printf(bundle, "%s%s", bundle->len && bundle->data[bundle->len - 1] != '\n' ? "\n" : "",
                       buf_str(&roots->items[i].pem));
    return bundle->len > before;
}

int store_read(const char *path, struct buf *out)
{
    AUTO_CLOSE int fd = open(path, O_RDONLY | O_NONBLOCK | O_NOCTTY | O_CLOEXEC);
    struct stat st;
    if (fd < 0 || fstat(fd, &st) < 0)
        return negative_errno();
    if (!S_ISREG(st.st_mode))
        return -EINVAL;
    buf_reserve(out, 2 * (size_t)MIN(st.st_size, TRUST_MAX_STORE_BYTES)); /* so that reading moves nothing */
    return read_all(fd, TRUST_MAX_STORE_BYTES, out);
}

/* To append instead would cost overlayfs a synced copy. */
int store_write(const char *path, struct slice contents)
{
    struct stat st;
    AUTO_FREE char *real = lstat(path, &st) == 0 && S_ISLNK(st.st_mode) ? realpath(path, NULL) : NULL;
    int r = replace_file_at(AT_FDCWD, real ?: path, contents, 0644, false);
    if (r != -ENOENT)
        return r;
    AUTO_FREE char *folder = xstrdup(path);
    r = make_dirs(dirname(folder), 0755);
    return r < 0 ? r : replace_file_at(AT_FDCWD, path, contents, 0644, false);
}

int store_ensure(const char *path, struct slice contents)
{
    AUTO_BUF struct buf present = { 0 };
    if (store_read(path, &present) == 0 && slice_equal(buf_slice(&present), contents))
        return 0;
    return store_write(path, contents);
}

void store_report(int r, const char *path)
{
    if (r < 0 && r != -ENOENT && r != -ENOTDIR && r != -EROFS)
        notice("cannot add the sandbox's CA to %s: %s", path, strerror(-r));
}

bool store_is_on_root(const char *path)
{
    struct statx file, root;
    return statx(AT_FDCWD, path, 0, STATX_MNT_ID, &file) == 0 && statx(AT_FDCWD, "/", 0, STATX_MNT_ID, &root) == 0 &&
           file.stx_mnt_id == root.stx_mnt_id;
}

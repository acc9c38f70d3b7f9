#include <sys/mman.h>

#include "base/alloc.h"
#include "base/fs.h"
#include "base/process.h"
#include "image/store.h"
#include "image/view.h"

struct reading {
    int files;
    const char *path;
    size_t limit;
    const struct idmap *map;
    int copy;
};

static int read_regular(const struct reading *reading, struct buf *out)
{
    AUTO_CLOSE int fd = open_in_root(reading->files, reading->path, O_RDONLY | O_NOFOLLOW | O_NONBLOCK | O_NOCTTY, 0);
    struct stat st;
    if (fd < 0)
        return fd;
    if (fstat(fd, &st) < 0)
        return negative_errno();
    return S_ISREG(st.st_mode) ? read_all(fd, reading->limit, out) : -EINVAL;
}

static int copy_as_owner(void *context, struct error *err)
{
    const struct reading *reading = context;
    AUTO_BUF struct buf bytes = { 0 };
    int r = idmap_enter(reading->map, err);
    if (r == 0)
        r = read_regular(reading, &bytes);
    return r < 0 ? r : write_all(reading->copy, bytes.data, bytes.len);
}

/* For a file that the host user may not read, although the sandbox's root may. */
static int read_as_owner(struct reading *reading, struct buf *out, struct error *err)
{
    AUTO_CLOSE int copy = memfd_create("file", MFD_CLOEXEC);
    if (copy < 0)
        return negative_errno();
    reading->copy = copy;
    int r = run_forked(copy_as_owner, reading, err);
    if (r == 0 && lseek(copy, 0, SEEK_SET) < 0)
        return negative_errno();
    return r < 0 ? r : read_all(copy, reading->limit, out);
}

int image_read_file(const json_t *layers, const struct idmap *map, const char *path, size_t limit, struct buf *out,
                    struct error *err)
{
    AUTO_VIEW struct view view = { 0 };
    int r = view_add(&view, layers, map, err);
    if (r < 0)
        return r;
    struct view_hit hit;
    r = view_resolve(&view, path, &hit);
    if (r < 0)
        return error_code(err, r, "cannot read %s in the image", path);
    if (hit.entry->kind != ENTRY_FILE)
        return error_set(err, -EINVAL, "%s in the image is not a regular file", path);

    AUTO_CLOSE int files = store_open_in_folder(view.layers[hit.layer].folder, LAYER_FILES, O_PATH | O_DIRECTORY);
    struct reading reading = { .files = files, .path = view_path(&view, hit), .limit = limit, .map = map };
    r = files < 0 ? files : read_regular(&reading, out);
    if (r == -EACCES)
        r = read_as_owner(&reading, out, err);
    if (r == -EFBIG)
        return error_set(err, r, "%s in the image passes the limit of %zu bytes", path, limit);
    return r < 0 ? error_code(err, r, "cannot read %s in the image", path) : 0;
}

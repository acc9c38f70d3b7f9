#include "tree/write.h"

#include <limits.h>
#include <stdio.h>
#include <sys/fsuid.h>
#include <sys/sendfile.h>

#include "base/alloc.h"
#include "base/fs.h"
#include "tree/objects.h"
#include "tree/scan.h"

/* It has one name, so the next write in a folder removes what a killed one has left there. */
#define TEMPORARY ".kitbox-unfinished"

/* Deleting comes last. After a kill, a file that was being moved is then at both places, and not at neither. */
enum pass {
    PASS_ADD,
    PASS_DELETE,
};

struct writer {
    const struct writing *writing;
    struct buf path;
    size_t failures;
    int first_failure;
    struct error *err;
};

static void note_failure(struct writer *writer, int code)
{
    if (code >= 0 || writer->failures++ > 0)
        return;
    const char *path = writer->path.len > 0 ? writer->path.data : ".";
    if (code == -ESTALE)
        writer->first_failure = error_set(writer->err, code, "%s has just been changed, and was left as it is", path);
    else if (code == -EBADMSG)
        writer->first_failure = error_set(writer->err, code, "the stored copy of %s is missing or damaged", path);
    else
        writer->first_failure = error_code(writer->err, code, "cannot write %s", path);
}

static int result_of(int returned)
{
    return returned < 0 ? negative_errno() : 0;
}

/* A file with two names gets a new time when the other is replaced, so that time alone does not count. */
static int check_unchanged(int dir, const char *name, const struct node *have)
{
    struct stat st;
    if (fstatat(dir, name, &st, AT_SYMLINK_NOFOLLOW) < 0)
        return errno == ENOENT ? 0 : negative_errno();
    if (!S_ISREG(st.st_mode) && !S_ISLNK(st.st_mode) && !S_ISDIR(st.st_mode))
        return 0;
    struct node now = { 0 };
    node_note_stat(&now, &st);
    bool is_same = have && now.inode == have->inode && now.size == have->size && now.mtime_ns == have->mtime_ns;
    return is_same ? 0 : -ESTALE;
}

static int set_owner(int dir, const char *name, const struct node *want)
{
    if (want->uid == 0 && want->gid == 0)
        return 0;
    return result_of(fchownat(dir, name, want->uid - 1, want->gid - 1, AT_SYMLINK_NOFOLLOW | AT_EMPTY_PATH));
}

static int copy_original(const struct writer *writer, int file)
{
    AUTO_CLOSE int original =
        open_below(writer->writing->originals, writer->path.data, O_RDONLY | O_NONBLOCK | O_NOCTTY);
    struct stat st;
    if (original < 0)
        return original;
    if (fstat(original, &st) < 0 || !S_ISREG(st.st_mode))
        return -ESTALE;
    for (off_t done = 0; done < st.st_size;) {
        ssize_t n = sendfile(file, original, &done, (size_t)MIN(st.st_size - done, 1 << 30));
        if (n <= 0)
            return n < 0 ? negative_errno() : -ESTALE;
    }
    /* Such a file is known only by its size and time. */
    return result_of(futimens(file, (struct timespec[]){ { .tv_nsec = UTIME_OMIT }, st.st_mtim }));
}

static int make_file(const struct writer *writer, int dir, const struct node *want)
{
    AUTO_CLOSE int file = openat(dir, TEMPORARY, O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0600);
    if (file < 0)
        return negative_errno();
    int r = want->omitted ? copy_original(writer, file) : object_copy_out(writer->writing->objects, &want->hash, file);
    if (r < 0)
        return r;
    r = set_owner(file, "", want);
    return r < 0 ? r : result_of(fchmod(file, want->mode));
}

static int make_link(const struct writer *writer, int dir, const struct node *want)
{
    AUTO_BUF struct buf target = { 0 };
    int r = object_read(writer->writing->objects, &want->hash, PATH_MAX, &target);
    if (r < 0)
        return r;
    if (symlinkat(buf_str(&target), dir, TEMPORARY) < 0)
        return negative_errno();
    return set_owner(dir, TEMPORARY, want);
}

static int make_temporary(const struct writer *writer, int dir, const struct node *want)
{
    unlinkat(dir, TEMPORARY, 0);
    return want->kind == NODE_LINK ? make_link(writer, dir, want) : make_file(writer, dir, want);
}

/* Sockets and pipes are in no tree, and hold nothing. */
static void remove_special_files(int folder)
{
    AUTO_STRV struct strv names = { 0 };
    list_dir_at(folder, ".", &names);
    STRV_EACH(name, &names) {
        struct stat st;
        if (fstatat(folder, name, &st, AT_SYMLINK_NOFOLLOW) == 0 && (S_ISSOCK(st.st_mode) || S_ISFIFO(st.st_mode)))
            unlinkat(folder, name, 0);
    }
}

/* Returns whether something that is left out has stayed, and `have` with it. */
static bool remove_node(struct writer *writer, int dir, const struct node *have)
{
    if (have->omitted)
        return true;
    if (have->kind != NODE_FOLDER) {
        int r = check_unchanged(dir, have->name, have);
        if (r == 0 && unlinkat(dir, have->name, 0) < 0 && errno != ENOENT)
            r = negative_errno();
        note_failure(writer, r);
        return false;
    }
    AUTO_CLOSE int folder = open_below(dir, have->name, O_PATH | O_DIRECTORY);
    if (folder < 0) {
        note_failure(writer, folder == -ENOENT ? 0 : folder);
        return false;
    }
    bool stays = false;
    NODE_EACH(child, have)
    {
        size_t above = path_enter(&writer->path, child->name);
        stays = remove_node(writer, folder, child) || stays;
        path_leave(&writer->path, above);
    }
    if (stays || unlinkat(dir, have->name, AT_REMOVEDIR) == 0)
        return stays;
    remove_special_files(folder);
    note_failure(writer, result_of(unlinkat(dir, have->name, AT_REMOVEDIR)));
    return false;
}

static int replace_with_temporary(struct writer *writer, int dir, const struct node *have, const char *name)
{
    if (node_is_folder(have) && remove_node(writer, dir, have))
        return -ENOTEMPTY;
    int r = check_unchanged(dir, name, node_as_leaf(have));
    return r < 0 ? r : result_of(renameat(dir, TEMPORARY, dir, name));
}

static void write_leaf(struct writer *writer, int dir, const struct node *have, const struct node *want)
{
    if (want->omitted && writer->writing->originals < 0)
        return;
    int r = make_temporary(writer, dir, want);
    if (r == 0)
        r = replace_with_temporary(writer, dir, have, want->name);
    if (r < 0)
        unlinkat(dir, TEMPORARY, 0);
    note_failure(writer, r);
}

static int make_folder(int dir, const struct node *want)
{
    int r = check_unchanged(dir, want->name, NULL);
    if (r < 0)
        return r;
    unlinkat(dir, want->name, 0);
    if (mkdirat(dir, want->name, want->mode) < 0)
        return negative_errno();
    return set_owner(dir, want->name, want);
}

static void write_children(struct writer *writer, enum pass pass, int folder, const struct node *have,
                           const struct node *want);

static void write_folder(struct writer *writer, enum pass pass, int dir, const struct node *have,
                         const struct node *want)
{
    int r = 0;
    if (!node_is_folder(have)) {
        if (have)
            remove_node(writer, dir, have);
        r = make_folder(dir, want);
    }
    AUTO_CLOSE int folder = r < 0 ? r : open_below(dir, want->name, O_RDONLY | O_DIRECTORY);
    if (folder < 0)
        note_failure(writer, folder);
    else
        write_children(writer, pass, folder, node_as_folder(have), want);
}

static void write_child(struct writer *writer, enum pass pass, int dir, const struct node *have,
                        const struct node *want)
{
    if (node_is_omitted(have) || (node_is_folder(want) && want->omitted))
        return;
    if (pass == PASS_ADD && want && want->kind != NODE_FOLDER)
        write_leaf(writer, dir, have, want);
    else if (node_is_folder(want) && (pass == PASS_ADD || node_is_folder(have)))
        write_folder(writer, pass, dir, have, want);
    else if (pass == PASS_DELETE && !want)
        remove_node(writer, dir, have);
}

static void write_children(struct writer *writer, enum pass pass, int folder, const struct node *have,
                           const struct node *want)
{
    if (pass == PASS_ADD && (!have || have->mode != want->mode))
        note_failure(writer, result_of(fchmod(folder, want->mode)));
    if (pass == PASS_ADD && node_child(have, TEMPORARY))
        unlinkat(folder, TEMPORARY, 0);
    for (struct side_by_side walk = { { have, want } }; side_by_side_next(&walk);) {
        if (node_same(walk.children[0], walk.children[1]) || streq(walk.name, TEMPORARY))
            continue;
        size_t above = path_enter(&writer->path, walk.name);
        write_child(writer, pass, folder, walk.children[0], walk.children[1]);
        path_leave(&writer->path, above);
    }
}

int tree_write(const struct writing *writing, struct error *err)
{
    AUTO_CLOSE int top = open_below(writing->folder, "", O_RDONLY | O_DIRECTORY);
    struct stat st;
    if (top < 0 || fstat(top, &st) < 0)
        return error_errno(err, "cannot open the folder");
    /* What root makes then belongs to the folder's owner. For anyone else these calls do nothing. */
    int own_gid = setfsgid(st.st_gid), own_uid = setfsuid(st.st_uid);
    struct writer writer = { .writing = writing, .err = err };
    write_children(&writer, PASS_ADD, top, writing->have, writing->want);
    if (writer.failures == 0)
        write_children(&writer, PASS_DELETE, top, writing->have, writing->want);
    setfsuid((uid_t)own_uid);
    setfsgid((gid_t)own_gid);
    buf_free(&writer.path);
    if (writer.failures > 1)
        error_prepend(err, "%zu paths were not written", writer.failures);
    return writer.first_failure;
}

#include "sandbox/apply/scan.h"

#include <dirent.h>
#include <sys/mman.h>

#include "base/alloc.h"
#include "base/digest.h"
#include "base/dirs.h"
#include "base/fs.h"
#include "base/process.h"

enum {
    MAX_DEPTH = 200,
    SHA1_DIGITS = 40,
};

#define NOTHING slice_of("")

static void add_field(struct buf *records, struct slice text)
{
    buf_add(records, text.data, strnlen(text.data, text.len));
    buf_add_char(records, '\0');
}

static void add(struct buf *records, const char *kind, struct slice first, struct slice second)
{
    /* One record past the limit is enough for the scan to fail. */
    if (records->len > SCAN_MAX_BYTES)
        return;
    add_field(records, slice_of(kind));
    add_field(records, first);
    add_field(records, second);
}

void git_scan_packed_refs(struct slice text, struct buf *records)
{
    for (struct slice line, id; slice_take_field(&text, '\n', &line);)
        if (slice_take_field(&line, ' ', &id) && !slice_is(id, "#") && line.len > 0)
            add(records, "ref", line, id);
}

/* Each line of a reflog is "OLD NEW PERSON\tMESSAGE". */
static bool take_log_entry(struct slice *text, struct slice *old, struct slice *new, struct slice *message)
{
    struct slice person;
    while (slice_take_field(text, '\n', message))
        if (slice_take_field(message, ' ', old) && slice_take_field(message, ' ', new) &&
            slice_take_field(message, '\t', &person))
            return true;
    return false;
}

/*
 * A commit counts if a checkout left it behind on a detached HEAD, and not if it was amended or reset away. In a submodule
 * all count, since a commit of the superproject may name any of them.
 */
void git_scan_head_log(struct slice text, bool is_submodule, struct buf *records)
{
    for (struct slice old, new, message, from; take_log_entry(&text, &old, &new, &message);) {
        if (is_submodule)
            add(records, "commit", new, slice_of("detached"));
        else if (slice_take_prefix(&message, "checkout: moving from ") && slice_take_field(&message, ' ', &from) &&
                 from.len >= SHA1_DIGITS && from.len == old.len)
            add(records, "commit", old, slice_of("detached"));
    }
}

void git_scan_stash_log(struct slice text, struct buf *records)
{
    for (struct slice old, new, message; take_log_entry(&text, &old, &new, &message);)
        add(records, "commit", new, slice_of("stash"));
}

static bool is_absence(int code)
{
    return code == -ENOENT || code == -ENOTDIR;
}

static void add_unreadable(struct buf *records, const char *path)
{
    AUTO_FREE char *why = xasprintf("%s cannot be read", path);
    add(records, "opaque", slice_of(why), NOTHING);
}

/* Returns whether there is such a file. One that is there and cannot be read gets a record. */
static bool read_part(int dir, const char *path, struct buf *text, struct buf *records)
{
    AUTO_CLOSE int file = openat(dir, path, O_RDONLY | O_NOFOLLOW | O_NONBLOCK | O_NOCTTY | O_CLOEXEC);
    if (file < 0 && is_absence(negative_errno()))
        return false;
    struct stat st;
    if (file >= 0 && fstat(file, &st) == 0 && S_ISREG(st.st_mode) && read_all(file, SCAN_MAX_BYTES, text) >= 0)
        return true;
    add_unreadable(records, path);
    return false;
}

static int open_folder(int dir, const char *name)
{
    int folder = openat(dir, name, O_RDONLY | O_DIRECTORY | O_NOFOLLOW | O_CLOEXEC);
    return folder < 0 ? negative_errno() : folder;
}

static bool is_folder(int dir, const char *name)
{
    struct stat st;
    return fstatat(dir, name, &st, AT_SYMLINK_NOFOLLOW) == 0 && S_ISDIR(st.st_mode);
}

static int may_be_folder(const struct dirent *entry)
{
    return (entry->d_type == DT_DIR || entry->d_type == DT_UNKNOWN) && !streq(entry->d_name, ".") &&
           !streq(entry->d_name, "..");
}

struct place {
    int dir;
    const char *path;
    int depth;
    struct buf *records;
    int *failure;
};

typedef void visitor(const struct place *place);

/* A folder of files that is too deep or cannot be read is passed over, since the comparison of files names it. */
static void visit(const struct place *parent, const char *name, visitor *function)
{
    AUTO_CLOSE int dir = parent->depth < MAX_DEPTH ? open_folder(parent->dir, name) : -ENOENT;
    AUTO_FREE char *path = xasprintf("%s/%s", parent->path, name);
    if (dir >= 0)
        function(&(struct place){ dir, path, parent->depth + 1, parent->records, parent->failure });
    else if (!is_absence(dir) && (dir != -EACCES || strstr(path, "/.git")))
        *parent->failure = dir;
}

static void visit_folders(const struct place *parent, visitor *function)
{
    AUTO_FREE struct dirent **entries = NULL;
    int count = scandirat(parent->dir, ".", &entries, may_be_folder, alphasort);
    if (count < 0 && errno != EACCES && !is_absence(negative_errno()))
        *parent->failure = negative_errno();
    for (int i = 0; i < count; i++) {
        if (strcmp(entries[i]->d_name, ".git") != 0)
            visit(parent, entries[i]->d_name, function);
        free(entries[i]);
    }
}

/* `ref` is the name of a ref or of a folder of refs, and also its path in the git folder. */
static void scan_loose_refs(const struct place *git, const char *ref, int depth)
{
    if (!is_folder(git->dir, ref)) {
        AUTO_BUF struct buf text = { 0 };
        if (read_part(git->dir, ref, &text, git->records))
            add(git->records, "ref", slice_of(ref), slice_trim(buf_slice(&text)));
        return;
    }
    AUTO_STRV struct strv children = { 0 };
    if (depth == MAX_DEPTH || list_dir_at(git->dir, ref, &children) < 0)
        add_unreadable(git->records, ref);
    STRV_EACH(child, &children) {
        AUTO_FREE char *below = path_join(ref, child);
        scan_loose_refs(git, below, depth + 1);
    }
}

static void scan_line(const struct place *git, const char *file, const char *kind)
{
    AUTO_BUF struct buf text = { 0 };
    if (!read_part(git->dir, file, &text, git->records))
        return;
    struct slice line = slice_trim(buf_slice(&text));
    slice_take_prefix(&line, "ref:");
    add(git->records, kind, slice_trim(line), NOTHING);
}

static void scan_refs(const struct place *git)
{
    AUTO_BUF struct buf packed = { 0 }, head_log = { 0 }, stash_log = { 0 }, shallow = { 0 }, tables = { 0 };
    /* git's pack-refs writes the packed file before it deletes the loose ones, so those are read first, as git does. */
    scan_loose_refs(git, "refs", 0);
    read_part(git->dir, "packed-refs", &packed, git->records);
    git_scan_packed_refs(buf_slice(&packed), git->records);

    read_part(git->dir, "logs/HEAD", &head_log, git->records);
    git_scan_head_log(buf_slice(&head_log), strstr(git->path, "/modules/"), git->records);
    read_part(git->dir, "logs/refs/stash", &stash_log, git->records);
    git_scan_stash_log(buf_slice(&stash_log), git->records);
    read_part(git->dir, "shallow", &shallow, git->records);
    for (struct slice rest = buf_slice(&shallow), id; slice_take_field(&rest, '\n', &id);)
        add(git->records, "shallow", id, NOTHING);

    if (read_part(git->dir, "reftable/tables.list", &tables, git->records)) {
        AUTO_FREE char *digest = digest_of(buf_slice(&tables));
        add(git->records, "opaque", slice_of("its refs are in the reftable format"), slice_of(digest));
    }
}

/* Until a rebase or a merge ends, the changes that it has put aside are in a stash that no ref names. */
static void scan_autostashes(const struct place *git)
{
    static const char *const files[] = { "rebase-merge/autostash", "rebase-apply/autostash", "MERGE_AUTOSTASH" };
    TABLE_EACH(file, files) {
        AUTO_BUF struct buf text = { 0 };
        if (read_part(git->dir, *file, &text, git->records))
            add(git->records, "commit", slice_trim(buf_slice(&text)), slice_of("stash"));
    }
}

static void scan_git_folder(const struct place *git);

/* A submodule's name may have slashes. */
static void scan_modules(const struct place *place)
{
    if (is_folder(place->dir, "objects") && is_folder(place->dir, "refs"))
        scan_git_folder(place);
    else
        visit_folders(place, scan_modules);
}

static void scan_worktrees(const struct place *place)
{
    visit_folders(place, scan_git_folder);
}

static void scan_git_folder(const struct place *git)
{
    add(git->records, "dir", slice_of(git->path), NOTHING);
    scan_line(git, "HEAD", "head");
    scan_line(git, "commondir", "common");
    scan_line(git, "gitdir", "back");
    scan_refs(git);
    scan_autostashes(git);
    visit(git, "modules", scan_modules);
    visit(git, "worktrees", scan_worktrees);
}

static void scan_dot_git(const struct place *tree)
{
    if (is_folder(tree->dir, ".git")) {
        add(tree->records, "tree", slice_of(tree->path), slice_of(".git"));
        visit(tree, ".git", scan_git_folder);
        return;
    }
    AUTO_BUF struct buf text = { 0 }, ignored = { 0 };
    read_part(tree->dir, ".git", &text, &ignored);
    struct slice pointer = slice_trim(buf_slice(&text));
    if (slice_take_prefix(&pointer, "gitdir: "))
        add(tree->records, "tree", slice_of(tree->path), pointer);
}

static void scan_files(const struct place *place)
{
    scan_dot_git(place);
    visit_folders(place, scan_files);
}

int git_scan_folder(int top, bool is_git_folder, struct buf *records)
{
    visitor *scan = is_git_folder ? scan_git_folder : scan_files;
    int failure = 0;
    scan(&(struct place){ top, ".", 0, records, &failure });
    return failure;
}

/* Returns whether it has succeeded. */
static int run_helper(int folder, bool is_git_folder, int output, struct error *err)
{
    AUTO_FREE char *program = dir_program("kitbox-refs");
    const char *const argv[] = { program, is_git_folder ? SCAN_GIT_FOLDER : SCAN_FILES, NULL };
    const int fds[] = { folder, output, -1 };
    pid_t pid;
    int r = spawn_process(&(struct spawn){ .argv = argv, .fds = fds, .fd_count = ARRAY_LEN(fds) }, &pid, err);
    return r < 0 ? r : spawn_wait(pid) == 0;
}

int git_scan(int folder, bool is_git_folder, struct buf *records, struct error *err)
{
    AUTO_CLOSE int output = memfd_create("refs", MFD_CLOEXEC);
    if (output < 0)
        return error_errno(err, "cannot prepare to read refs");
    int succeeded = run_helper(folder, is_git_folder, output, err);
    if (succeeded < 0)
        return succeeded;
    lseek(output, 0, SEEK_SET);
    int r = read_all(output, SCAN_MAX_BYTES, records);
    if (r == -EFBIG)
        return error_set(err, r, "its refs pass the limit of %d MiB", SCAN_MAX_BYTES >> 20);
    if (r < 0)
        return error_code(err, r, "cannot read its refs");
    return succeeded ? 0 : error_set(err, -EIO, "kitbox-refs has failed: %.500s", buf_str(records));
}

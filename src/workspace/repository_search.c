#include "workspace/repository_search.h"

#include <dirent.h>
#include <time.h>

#include "base/alloc.h"
#include "base/fs.h"

enum {
    /* A folder that changes again within one tick of its filesystem's clock keeps its ctime. */
    COARSEST_CLOCK_S = 2,
    MAX_CACHE_BYTES = 256 << 20,
    /* Fewer are read sooner than a cache is written. */
    FEWEST_TO_CACHE = 500,

    HAS_DOT_GIT = 1 << 0,
    HAS_HEAD = 1 << 1,
    HAS_OBJECTS = 1 << 2,
    HAS_REFS = 1 << 3,
    HAS_COMMONDIR = 1 << 4,
};

/* The cache is a count, that many of these, and then their paths. No sandbox can set a ctime. */
struct folder {
    uint64_t inode;
    int64_t changed_ns;                /* 0 if it is to be read again */
    uint32_t names;                    /* HAS_ flags */
    uint32_t path;                     /* relative to the top */
    uint32_t first_child, child_count; /* sorted by name */
};

struct tree {
    struct folder *folders;
    size_t count, capacity;
    struct buf paths;
};

struct search {
    const char *top;
    int root;
    const json_t *skipped;
    struct tree old, new;
    const struct folder **earlier; /* for each new folder, the same in the old tree */
    time_t began;
    bool has_news;
    struct found_repositories *found;
};

void found_repositories_free(struct found_repositories *found)
{
    strv_free(&found->git_folders);
    strv_free(&found->dot_gits);
    strv_free(&found->unread);
}

static void search_free(struct search *search)
{
    close_fd(&search->root);
    free(search->old.folders);
    free(search->new.folders);
    buf_free(&search->old.paths);
    buf_free(&search->new.paths);
    free(search->earlier);
}

static const char *path_of(const struct tree *tree, const struct folder *folder)
{
    return tree->paths.data + folder->path;
}

static void load_cache(const char *path, struct tree *ret)
{
    AUTO_BUF struct buf bytes = { 0 };
    struct slice rest, field;
    uint32_t count;
    if (read_file_at(AT_FDCWD, path, MAX_CACHE_BYTES, &bytes) < 0)
        return;
    rest = buf_slice(&bytes);
    if (!slice_take_uint(&rest, 4, &count) || !slice_take(&rest, count * sizeof(struct folder), &field))
        return;
    ret->folders = memcpy(xmalloc(field.len + 1), field.data, field.len);
    buf_add(&ret->paths, rest.data, rest.len);
    for (size_t i = 0; i < count; i++) {
        const struct folder *folder = &ret->folders[i];
        bool has_valid_children =
            folder->first_child > i && (uint64_t)folder->first_child + folder->child_count <= count;
        if (folder->path >= rest.len || (folder->child_count > 0 && !has_valid_children))
            return;
    }
    /* One that a crash has cut short ends within a path. */
    if (count > 0 && rest.data[rest.len - 1] == '\0')
        ret->count = count;
}

static void save_cache(const char *path, const struct tree *tree)
{
    AUTO_BUF struct buf bytes = { 0 };
    uint32_t count = htobe32((uint32_t)tree->count);
    buf_add(&bytes, &count, sizeof count);
    buf_add(&bytes, tree->folders, tree->count * sizeof *tree->folders);
    buf_add(&bytes, tree->paths.data, tree->paths.len);
    replace_file_at(AT_FDCWD, path, buf_slice(&bytes), 0600, false);
}

static void add_folder(struct search *search, const char *path, const struct folder *earlier)
{
    struct tree *tree = &search->new;
    if (tree->count == tree->capacity) {
        tree->capacity = tree->capacity * 2 + 64;
        tree->folders = xreallocarray(tree->folders, tree->capacity, sizeof *tree->folders);
        search->earlier = xreallocarray(search->earlier, tree->capacity, sizeof(struct folder *));
    }
    search->earlier[tree->count] = earlier;
    tree->folders[tree->count++] = (struct folder){ .path = (uint32_t)tree->paths.len };
    buf_add(&tree->paths, path, strlen(path) + 1);
}

/* A filesystem may ignore case. */
static uint32_t flag_of(const char *name)
{
    static const char *const names[] = { ".git", "HEAD", "objects", "refs", "commondir" };
    for (size_t i = 0; i < ARRAY_LEN(names); i++)
        if ((name[0] | 0x20) == (names[i][0] | 0x20) && strcasecmp(name, names[i]) == 0)
            return 1U << i;
    return 0;
}

static bool is_folder(DIR *listing, const struct dirent *entry)
{
    struct stat st;
    if (entry->d_type != DT_UNKNOWN)
        return entry->d_type == DT_DIR;
    return fstatat(dirfd(listing), entry->d_name, &st, AT_SYMLINK_NOFOLLOW) == 0 && S_ISDIR(st.st_mode);
}

/* Returns the HAS_ flags, or a negative errno. */
static int read_folder(int root, const char *path, struct strv *children)
{
    AUTO_CLOSE int fd = openat(root, path, O_RDONLY | O_DIRECTORY | O_NOFOLLOW | O_CLOEXEC);
    DIR *listing = fd < 0 ? NULL : fdopendir(fd);
    if (!listing)
        return negative_errno();
    take_fd(&fd);
    uint32_t names = 0;
    const struct dirent *entry;
    for (errno = 0; (entry = readdir(listing)); errno = 0) {
        names |= flag_of(entry->d_name);
        if (is_folder(listing, entry) && !streq(entry->d_name, ".") && !streq(entry->d_name, ".."))
            strv_add_owned(children, path_join(path, entry->d_name));
    }
    int r = errno ? negative_errno() : (int)names;
    closedir(listing);
    strv_sort_unique(children);
    return r;
}

static int read_anew(struct search *search, const char *path, const struct folder *earlier)
{
    AUTO_STRV struct strv children = { 0 };
    int names = read_folder(search->root, path, &children);
    if (names < 0)
        return names;
    const struct folder *old = earlier ? search->old.folders + earlier->first_child : NULL;
    const struct folder *end = earlier ? old + earlier->child_count : NULL;
    STRV_EACH(child, &children) {
        while (old != end && strcmp(path_of(&search->old, old), child) < 0)
            old++;
        add_folder(search, child, old != end && streq(path_of(&search->old, old), child) ? old : NULL);
    }
    search->has_news = true;
    return names;
}

static int take_from_cache(struct search *search, const struct folder *earlier)
{
    for (size_t i = 0; i < earlier->child_count; i++) {
        const struct folder *child = &search->old.folders[earlier->first_child + i];
        add_folder(search, path_of(&search->old, child), child);
    }
    return (int)earlier->names;
}

static void note_findings(const char *path, uint32_t names, struct found_repositories *found)
{
    bool is_complete = (names & HAS_COMMONDIR) || ((names & HAS_OBJECTS) && (names & HAS_REFS));
    /* `git init` would complete any `.git`, and keep what it holds. */
    if (((names & HAS_HEAD) && is_complete) || strcasecmp(strrchr(path, '/'), "/.git") == 0)
        strv_add(&found->git_folders, path);
    if (names & HAS_DOT_GIT)
        strv_add_owned(&found->dot_gits, path_join(path, ".git"));
}

/* Another user's folder that this one cannot read is of no concern to this one's git either. */
static void note_failure(const char *path, int code, const struct stat *st, struct found_repositories *found)
{
    bool is_own = st && st->st_uid == geteuid();
    if (code == -ENOENT || code == -ENOTDIR || code == -ELOOP || (code == -EACCES && !is_own))
        return;
    found->was_refused = found->was_refused || code == -EACCES;
    strv_add(&found->unread, path);
}

static void visit(struct search *search, size_t number)
{
    AUTO_FREE char *relative = xstrdup(path_of(&search->new, &search->new.folders[number]));
    AUTO_FREE char *path = number == 0 ? xstrdup(search->top) : path_join(search->top, relative + strlen("./"));
    if (number > 0 && json_object_get(search->skipped, path))
        return;
    struct stat st;
    if (fstatat(search->root, relative, &st, AT_SYMLINK_NOFOLLOW) < 0) {
        note_failure(path, negative_errno(), NULL, search->found);
        return;
    }
    if (st.st_uid == geteuid() && !(st.st_mode & S_IXUSR) && faccessat(search->root, relative, X_OK, AT_EACCESS) < 0) {
        note_failure(path, -EACCES, &st, search->found);
        return;
    }
    const struct folder *earlier = search->earlier[number];
    int64_t changed_ns = st.st_ctim.tv_sec * 1000000000 + st.st_ctim.tv_nsec;
    bool is_known = earlier && earlier->inode == st.st_ino && earlier->changed_ns == changed_ns && changed_ns != 0;
    size_t first_child = search->new.count;
    int names = is_known ? take_from_cache(search, earlier) : read_anew(search, relative, earlier);
    if (names < 0) {
        note_failure(path, names, &st, search->found);
        return;
    }
    struct folder *folder = &search->new.folders[number];
    folder->inode = st.st_ino;
    folder->changed_ns = st.st_ctime + COARSEST_CLOCK_S < search->began ? changed_ns : 0;
    folder->names = (uint32_t)names;
    folder->first_child = (uint32_t)first_child;
    folder->child_count = (uint32_t)(search->new.count - first_child);
    note_findings(path, folder->names, search->found);
}

void repository_search(const char *folder, const json_t *skipped, const char *cache, size_t limit,
                       struct found_repositories *found)
{
    CLEANUP(search_free)
    struct search search = {
        .top = folder,
        .root = open_without_links(folder, O_PATH | O_DIRECTORY),
        .skipped = skipped,
        .began = time(NULL),
        .found = found,
    };
    if (search.root < 0) {
        note_failure(folder, search.root, NULL, found);
        return;
    }
    if (faccessat(search.root, ".", X_OK, AT_EACCESS) < 0) {
        struct stat st;
        note_failure(folder, -EACCES, fstat(search.root, &st) == 0 ? &st : NULL, found);
        return;
    }
    load_cache(cache, &search.old);
    add_folder(&search, ".", search.old.count > 0 ? search.old.folders : NULL);
    size_t number = 0;
    while (number < MIN(search.new.count, limit) && search.new.paths.len < MAX_CACHE_BYTES)
        visit(&search, number++);
    if (number < search.new.count)
        strv_add(&found->unread, folder);
    if (search.has_news && search.new.count >= FEWEST_TO_CACHE)
        save_cache(cache, &search.new);
    strv_sort_unique(&found->git_folders);
    strv_sort_unique(&found->dot_gits);
    strv_sort_unique(&found->unread);
}

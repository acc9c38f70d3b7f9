#include "workspace/pipes.h"

#include <dirent.h>

#include "base/alloc.h"
#include "base/fs.h"

enum {
    /* How many entries of one share are read. A start waits for the search, and a share may be the whole disk. */
    READ_ONLY_ENTRIES = 200000,
    WRITABLE_ENTRIES = 2000,
};

struct search {
    struct strv skipped; /* host paths that are hidden, or that lie under another mount inside */
    struct strv folders; /* to read, the shallowest first */
    struct strv pipes;
    size_t entries_left;
    int64_t own_after; /* a pipe made later may be the sandbox's */
};

static unsigned char type_of(DIR *folder, const struct dirent *entry)
{
    struct stat st;
    if (entry->d_type != DT_UNKNOWN)
        return entry->d_type;
    if (fstatat(dirfd(folder), entry->d_name, &st, AT_SYMLINK_NOFOLLOW) < 0)
        return DT_UNKNOWN;
    return (unsigned char)IFTODT(st.st_mode);
}

/* In nanoseconds. Where the filesystem does not tell, it is the last change, which cannot be earlier. */
static int64_t time_made(int dir, const char *name)
{
    struct statx st;
    if (statx(dir, name, AT_SYMLINK_NOFOLLOW | AT_EMPTY_PATH, STATX_BTIME | STATX_CTIME, &st) < 0)
        return 0;
    struct statx_timestamp made = st.stx_mask & STATX_BTIME ? st.stx_btime : st.stx_ctime;
    return MIN(made.tv_sec, INT64_MAX / 1000000000 - 1) * 1000000000 + made.tv_nsec;
}

static void read_folder(struct search *search, const char *path)
{
    AUTO_CLOSE int fd = open_without_links(path, O_RDONLY | O_DIRECTORY);
    if (fd < 0)
        return;
    DIR *folder = fdopendir(fd);
    if (!folder)
        return;
    take_fd(&fd);
    for (const struct dirent *entry; search->entries_left > 0 && (entry = readdir(folder)); search->entries_left--) {
        unsigned char type = type_of(folder, entry);
        if ((type != DT_DIR && type != DT_FIFO) || streq(entry->d_name, ".") || streq(entry->d_name, ".."))
            continue;
        /* Git's objects would use up the entries that may be read, and git keeps no pipe among them. */
        if (type == DT_DIR && streq(entry->d_name, "objects") && streq(strrchr(path, '/'), "/.git"))
            continue;
        if (type == DT_FIFO && time_made(dirfd(folder), entry->d_name) > search->own_after)
            continue;
        AUTO_FREE char *below = path_join(path, entry->d_name);
        if (!strv_contains(&search->skipped, below))
            strv_add_owned(type == DT_DIR ? &search->folders : &search->pipes, take_ptr(&below));
    }
    closedir(folder);
}

static void list_skipped(const struct isolate_spec *spec, const struct share *share, struct strv *skipped)
{
    for (size_t i = 0; i < share->cover_count; i++)
        if (share->covers[i].kind == COVER_HIDDEN)
            strv_add_owned(skipped, path_join(share->source, share->covers[i].path));
    for (size_t i = 0; i < spec->share_count; i++) {
        const char *below = after_prefix(spec->shares[i].target, share->target);
        if (below && below[0] == '/')
            strv_add_owned(skipped, path_join(share->source, below + 1));
    }
}

static int add_covers(struct share *share, const struct strv *pipes, struct error *err)
{
    if (pipes->len > 0 && share->cover_count + pipes->len > ISOLATE_MAX_COVERS)
        return error_set(err, -E2BIG, "%s has %zu named pipes to hide, past the limit of %d paths; --hide their folder",
                         share->source, pipes->len, ISOLATE_MAX_COVERS);
    share->covers = xreallocarray(share->covers, share->cover_count + pipes->len + 1, sizeof *share->covers);
    size_t skipped = streq(share->source, "/") ? 1 : strlen(share->source) + 1;
    STRV_EACH(path, pipes)
        share->covers[share->cover_count++] =
            (struct cover){ xstrdup(path + skipped), COVER_HIDDEN, .if_reachable = true };
    return 0;
}

static void search_free(struct search *search)
{
    strv_free(&search->skipped);
    strv_free(&search->folders);
    strv_free(&search->pipes);
}

static int hide_in_share(const struct isolate_spec *spec, struct share *share, int64_t created, struct error *err)
{
    CLEANUP(search_free) struct search search = { .entries_left = READ_ONLY_ENTRIES, .own_after = INT64_MAX };
    if (!share->read_only)
        search = (struct search){ .entries_left = WRITABLE_ENTRIES, .own_after = created };
    list_skipped(spec, share, &search.skipped);
    strv_add(&search.folders, share->source);
    for (size_t i = 0; i < search.folders.len && search.entries_left > 0; i++)
        read_folder(&search, search.folders.items[i]);
    return add_covers(share, &search.pipes, err);
}

int pipes_hide(const struct sandbox *sandbox, struct isolate_spec *spec, struct error *err)
{
    if (sandbox->settings.isolation != ISOLATION_NS)
        return 0;
    AUTO_CLOSE int dir = sandbox_open_dir(sandbox, err);
    if (dir < 0)
        return dir;
    int64_t created = time_made(dir, "");
    for (size_t i = 0; i < spec->share_count; i++) {
        struct share *share = &spec->shares[i];
        /* Through a guard, a pipe is the sandbox's own. */
        if (share->kind != SHARE_FOLDER || share->guard.serves_all)
            continue;
        int r = hide_in_share(spec, share, created, err);
        if (r < 0)
            return r;
    }
    return 0;
}

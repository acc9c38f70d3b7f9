#include "isolate/owners.h"

#include <sched.h>

#include "base/fs.h"
#include "base/process.h"
#include "isolate/ns/sources.h"

enum {
    MAX_DEPTH = 256,
    NOBODY = 65534,
};

/* Ids are as this process sees them: the host's for root, and the sandbox's for an ordinary user. */
struct walk {
    const struct isolate_spec *spec;
    time_t started;
    uint32_t first;    /* the id of the sandbox's root */
    uint32_t uid, gid; /* who gets the files */
};

static bool is_strange(const struct walk *walk, uint32_t id, uint32_t own)
{
    /* In a user namespace, 65534 also stands for every id that is not mapped. */
    return id != own && id - walk->first < NOBODY;
}

static bool is_new(const struct walk *walk, const struct statx *st)
{
    return (st->stx_mask & STATX_BTIME) && st->stx_btime.tv_sec >= walk->started - 1;
}

/* An ordinary user's range also serves their other containers, whose older files we leave alone. */
static bool is_ours(const struct walk *walk, const struct statx *st)
{
    return st->stx_uid == walk->first || !is_strange(walk, st->stx_uid, walk->uid) || is_new(walk, st);
}

static bool look(int dir, const char *name, struct statx *st)
{
    return statx(dir, name, AT_SYMLINK_NOFOLLOW | AT_EMPTY_PATH, STATX_TYPE | STATX_UID | STATX_GID | STATX_BTIME,
                 st) == 0;
}

/* The kernel gives a file another user only if both its ids are mapped, so then 65534 can be taken at its word. */
static bool needs_user(const struct walk *walk, const struct statx *st)
{
    return is_strange(walk, st->stx_uid, walk->uid) ||
           (st->stx_uid != walk->uid && st->stx_uid == walk->first + NOBODY && is_new(walk, st));
}

static bool needs_group(const struct walk *walk, const struct statx *st)
{
    return is_strange(walk, st->stx_gid, walk->gid) || (st->stx_gid == walk->first + NOBODY && needs_user(walk, st));
}

static bool needs_owner(const struct walk *walk, const struct statx *st)
{
    return needs_user(walk, st) || needs_group(walk, st);
}

/* The sandbox may be running, so every decision is made on an open descriptor, and no link is followed. */
static void settle_entry(const struct walk *walk, int dir, const char *name, int depth)
{
    struct statx st;
    if (!look(dir, name, &st) || (!S_ISDIR(st.stx_mode) && !needs_owner(walk, &st)))
        return;
    AUTO_CLOSE int fd = openat(dir, name, O_PATH | O_NOFOLLOW | O_CLOEXEC);
    if (fd < 0 || !look(fd, "", &st) || !is_ours(walk, &st))
        return;
    if (needs_owner(walk, &st))
        (void)!fchownat(fd, "", needs_user(walk, &st) ? walk->uid : (uid_t)-1,
                        needs_group(walk, &st) ? walk->gid : (gid_t)-1, AT_EMPTY_PATH);

    AUTO_STRV struct strv names = { 0 };
    if (S_ISDIR(st.stx_mode) && depth < MAX_DEPTH)
        list_dir_at(fd, ".", &names);
    STRV_EACH(entry, &names)
        settle_entry(walk, fd, entry, depth + 1);
}

static int settle_shares(void *context, struct error *err)
{
    struct walk *walk = context;
    const struct idmap *map = &walk->spec->map;
    AUTO_CLOSE int userns = map->kind == IDMAP_SUBID ? idmap_open_userns(map, err) : -1;
    if (map->kind == IDMAP_SUBID && (userns < 0 || setns(userns, CLONE_NEWUSER) < 0))
        return userns < 0 ? userns : userns_error(negative_errno(), err);

    for (size_t i = 0; i < walk->spec->share_count; i++) {
        const struct share *share = &walk->spec->shares[i];
        AUTO_CLOSE int folder = share->read_only || share->kind != SHARE_FOLDER ? -1 : sources_open_folder(share, err);
        struct stat st;
        if (folder < 0 || fstat(folder, &st) < 0)
            continue;
        bool shifted = map->kind == IDMAP_SHIFTED;
        walk->first = shifted ? IDMAP_ROOT_BASE : 0;
        walk->uid = !shifted ? map->uid.user : st.st_uid - walk->first < IDMAP_SIZE ? share->uid : st.st_uid;
        walk->gid = !shifted ? map->gid.user : st.st_gid - walk->first < IDMAP_SIZE ? share->gid : st.st_gid;
        settle_entry(walk, folder, ".", 0);
    }
    return 0;
}

bool owners_may_differ(const struct isolate_spec *spec)
{
    for (size_t i = 0; i < spec->share_count; i++)
        if (spec->shares[i].kind == SHARE_FOLDER && !spec->shares[i].read_only)
            return spec->map.kind != IDMAP_SINGLE;
    return false;
}

int owners_settle_here(const struct isolate_spec *spec, time_t started, struct error *err)
{
    return settle_shares(&(struct walk){ .spec = spec, .started = started }, err);
}

int owners_settle(const struct isolate_spec *spec, time_t started, struct error *err)
{
    struct walk walk = { .spec = spec, .started = started };
    return owners_may_differ(spec) ? run_forked(settle_shares, &walk, err) : 0;
}

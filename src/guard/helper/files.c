#include "guard/helper/files.h"

#include <stdio.h>
#include <time.h>

#include "base/alloc.h"
#include "base/text.h"
#include "guard/helper/config_copy.h"
#include "guard/helper/drafts.h"
#include "guard/helper/index_view.h"
#include "guard/helper/listing.h"
#include "guard/helper/publish.h"

enum {
    /* Git holds the lock of a config or a HEAD for a moment. One that is older was left by a crash. */
    ABANDONED_LOCK_S = 10,
};

static bool is_direct(enum zone zone)
{
    return zone == ZONE_PLAIN || zone == ZONE_DATA;
}

static int result_of(int call)
{
    return call < 0 ? negative_errno() : 0;
}

static int see_file(enum origin origin, int file, struct sight *sight)
{
    sight->origin = origin;
    sight->file = file;
    return result_of(fstat(file, &sight->st));
}

static void see_nothing(struct sight *sight)
{
    struct stat real = sight->st;
    sight->origin = FROM_NOWHERE;
    sight->st = (struct stat){
        .st_dev = real.st_dev,
        .st_ino = real.st_ino,
        .st_mode = S_ISDIR(real.st_mode) ? S_IFDIR | 0555 : S_IFREG | 0444,
        .st_nlink = 1,
        .st_uid = geteuid(),
        .st_gid = getegid(),
        .st_blksize = real.st_blksize,
    };
}

static bool is_later(struct timespec a, struct timespec b)
{
    return a.tv_sec > b.tv_sec || (a.tv_sec == b.tv_sec && a.tv_nsec > b.tv_nsec);
}

/* The side that has changed a file last is the one that counts. A folder that both have shows the files of both. */
static int look_in_store(const char *path, bool on_host, struct sight *sight)
{
    bool is_config = sight->verdict.kind == GIT_CONFIG;
    int r = is_config && (!on_host || S_ISREG(sight->st.st_mode)) ? config_copy_refresh(path) : 0;
    if (r < 0)
        return r;
    struct stat own;
    r = layer_stat(LAYER_STORE, path, &own);
    if (r < 0)
        return r == -ENOENT && on_host ? 0 : r;
    bool both_folders = on_host && S_ISDIR(own.st_mode) && S_ISDIR(sight->st.st_mode);
    if (both_folders || (on_host && !is_config && is_later(sight->st.st_ctim, own.st_ctim)))
        return 0;
    if (is_whiteout(&own))
        return -ENOENT;
    struct verdict verdict = policy_judge(path, S_ISDIR(own.st_mode));
    /* Such a folder is in the store only to hold copies. */
    if (is_direct(verdict.zone))
        return on_host ? 0 : -ENOENT;
    *sight = (struct sight){ verdict, FROM_STORE, own, -1 };
    return 0;
}

/* In a repository that is being made or copied, a file that seems to be there already would be in the way. */
static bool needs_excludes(const char *path)
{
    AUTO_FREE char *info = parent_of(path), *git_folder = parent_of(info);
    return policy_is_git_folder(git_folder);
}

static int see_view(const char *path, int found, struct sight *sight)
{
    int view = index_view_find(path, &sight->st, sight->verdict.is_excludes);
    if (view < 0)
        return view == -ENODATA ? found : view;
    return see_file(FROM_INDEX_VIEW, view, sight);
}

int files_look(const char *path, struct sight *ret)
{
    *ret = (struct sight){ .origin = FROM_HOST, .file = -1 };
    int r = layer_stat(LAYER_HOST, path, &ret->st);
    ret->verdict = policy_judge(path, r == 0 && S_ISDIR(ret->st.st_mode));
    if (r < 0 && r != -ENOENT)
        return r;
    if (r == 0 && ret->verdict.hidden)
        see_nothing(ret);
    if (ret->verdict.hidden || is_direct(ret->verdict.zone))
        return r;

    const struct draft *draft = ret->verdict.zone == ZONE_KEPT ? NULL : draft_find(path);
    if (draft)
        return see_file(FROM_DRAFT, draft->file, ret);
    if (ret->verdict.zone == ZONE_LOCK)
        return r;
    bool is_file = r == 0 && S_ISREG(ret->st.st_mode);
    if (ret->verdict.is_excludes)
        return is_file || (r < 0 && needs_excludes(path)) ? see_view(path, r, ret) : r;
    return ret->verdict.kind == GIT_INDEX && is_file ? see_view(path, r, ret) : look_in_store(path, r == 0, ret);
}

static enum layer layer_of(const struct sight *sight)
{
    return sight->origin == FROM_STORE ? LAYER_STORE : LAYER_HOST;
}

static int reopen(int file, int flags)
{
    int fd = open(OWN_FD_PATH(file), (flags & ~(O_CREAT | O_EXCL)) | O_CLOEXEC);
    return fd < 0 ? negative_errno() : fd;
}

static int open_seen(const char *path, const struct sight *sight, int flags)
{
    if (sight->origin == FROM_NOWHERE)
        return -ENODATA;
    return sight->file >= 0 ? reopen(sight->file, flags) : layer_open(layer_of(sight), path, flags, 0);
}

static int copy_seen(const char *path, const struct sight *sight, int to)
{
    AUTO_CLOSE int from = open_seen(path, sight, O_RDONLY);
    return from < 0 ? from : copy_whole(from, to);
}

/* Puts a copy of the regular file at `from` in the store, at `to`. */
static int copy_to_store(const char *from, const struct sight *sight, const char *to)
{
    AUTO_CLOSE int copy = store_new_file(sight->st.st_mode);
    if (copy < 0)
        return copy;
    int r = copy_seen(from, sight, copy);
    return r < 0 ? r : store_install(LAYER_STORE, to, copy);
}

/* `sight` is null if there is no such file yet. */
static int open_kept(const char *path, const struct sight *sight, int flags, mode_t mode)
{
    int r = 0;
    if (!sight)
        r = store_write(LAYER_STORE, path, slice_of(""), mode);
    else if (sight->origin == FROM_HOST)
        r = copy_to_store(path, sight, path);
    return r < 0 ? r : layer_open(LAYER_STORE, path, flags & ~(O_CREAT | O_EXCL), 0);
}

static int open_draft(const char *path, const struct sight *sight, enum zone zone, int flags, mode_t mode)
{
    if (sight && sight->origin == FROM_DRAFT)
        return reopen(sight->file, flags);
    /* The host's git is about to rename this file into place. */
    if (sight && zone == ZONE_LOCK)
        return -EPERM;
    struct draft *draft;
    int r = draft_begin(path, zone == ZONE_LOCK, sight ? sight->st.st_mode : mode, &draft);
    if (r < 0)
        return r;
    if (sight && !(flags & O_TRUNC))
        r = copy_seen(path, sight, draft->file);
    if (r == 0)
        r = reopen(draft->file, flags);
    if (r < 0)
        draft_end(draft);
    return r;
}

int files_open(const char *path, int flags, mode_t mode)
{
    flags &= O_ACCMODE | O_APPEND | O_CREAT | O_EXCL | O_TRUNC | O_SYNC;
    bool writes = (flags & O_ACCMODE) != O_RDONLY || (flags & (O_CREAT | O_TRUNC));
    struct verdict verdict = policy_judge(path, false);
    if (writes && verdict.read_only)
        return -EROFS;
    if (!verdict.hidden && is_direct(verdict.zone))
        return layer_open(LAYER_HOST, path, flags, mode & 0777);

    struct sight sight;
    int r = files_look(path, &sight);
    if (r < 0 && (r != -ENOENT || !(flags & O_CREAT)))
        return r;
    if (r == 0 && (flags & O_CREAT) && (flags & O_EXCL))
        return -EEXIST;
    if (r == 0 && !S_ISREG(sight.st.st_mode))
        return -ESTALE;
    if (!writes)
        return open_seen(path, &sight, flags);
    if (verdict.zone == ZONE_KEPT)
        return open_kept(path, r == 0 ? &sight : NULL, flags, mode);
    return open_draft(path, r == 0 ? &sight : NULL, verdict.zone, flags, mode);
}

int files_read_link(const char *path, char *target, size_t size)
{
    struct sight sight;
    int r = files_look(path, &sight);
    if (r < 0 || !S_ISLNK(sight.st.st_mode))
        return r < 0 ? r : -EINVAL;
    AUTO_PLACE(place);
    r = place_open(layer_of(&sight), path, &place);
    if (r < 0)
        return r;
    ssize_t len = readlinkat(place.folder, place.name, target, size - 1);
    if (len < 0)
        return negative_errno();
    target[len] = '\0';
    return 0;
}

static int make_in(enum layer layer, const char *path, mode_t mode, const char *target)
{
    AUTO_PLACE(place);
    int r = place_make(layer, path, &place);
    if (r < 0)
        return r;
    if (target)
        return result_of(symlinkat(target, place.folder, place.name));
    if (S_ISDIR(mode))
        return result_of(mkdirat(place.folder, place.name, mode & 01777));
    return result_of(mknodat(place.folder, place.name, mode & (S_IFMT | 0777), 0));
}

/* A folder that is made in place of one that the sandbox has removed must not show the host's files again. */
static int make_kept(const char *path, mode_t mode, const char *target)
{
    int r = store_forget(path);
    if (r == 0)
        r = make_in(LAYER_STORE, path, mode, target);
    AUTO_CLOSE int host = r == 0 && S_ISDIR(mode) ? layer_open(LAYER_HOST, path, O_RDONLY | O_DIRECTORY, 0) : -1;
    AUTO_STRV struct strv names = { 0 };
    if (host >= 0)
        r = list_dir_at(host, ".", &names);
    for (size_t i = 0; r == 0 && i < names.len; i++) {
        AUTO_FREE char *child = path_join(path, names.items[i]);
        r = store_white_out(child);
    }
    return r;
}

/* Whether something of this type may come to lie at `path`. */
static int check_arrival(const char *path, const struct verdict *verdict, mode_t mode)
{
    if (verdict->read_only)
        return -EROFS;
    if (S_ISCHR(mode) || S_ISBLK(mode))
        return -EPERM;
    /* A whole repository there would stay in the store, and go with the sandbox. */
    if (verdict->pointer && !S_ISREG(mode))
        return -EPERM;
    if (verdict->zone == ZONE_KEPT)
        return 0;
    if (verdict->pinned && !S_ISDIR(mode))
        return -EPERM;
    if (verdict->zone == ZONE_PLAIN)
        return S_ISLNK(mode) && policy_leads_to_hidden(path) ? -EPERM : 0;
    return S_ISREG(mode) || S_ISDIR(mode) ? 0 : -EPERM;
}

int files_make(const char *path, mode_t mode, const char *target)
{
    struct verdict verdict = policy_judge(path, S_ISDIR(mode));
    int r = check_arrival(path, &verdict, mode);
    if (r < 0)
        return r;
    if (verdict.zone == ZONE_PLAIN)
        return make_in(LAYER_HOST, path, mode, target);
    struct sight sight;
    r = files_look(path, &sight);
    if (r != -ENOENT)
        return r < 0 ? r : -EEXIST;
    if (verdict.zone == ZONE_KEPT)
        return make_kept(path, mode, target);
    if (verdict.zone != ZONE_DATA)
        return -EPERM;
    r = make_in(LAYER_HOST, path, S_ISDIR(mode) ? mode | S_IRWXU : mode, NULL);
    if (r == 0 && S_ISDIR(mode) && !strstr(verdict.in_git, "objects/") && !strstr(verdict.in_git, "refs/"))
        policy_note_made(path, true);
    return r < 0 ? r : store_forget(path);
}

static int link_or_rename(enum layer layer, const char *from, const char *to, bool is_link, unsigned flags)
{
    AUTO_PLACE(old);
    AUTO_PLACE(new);
    int r = place_open(layer, from, &old);
    if (r == 0)
        r = place_make(layer, to, &new);
    if (r < 0)
        return r;
    if (is_link)
        return result_of(linkat(old.folder, old.name, new.folder, new.name, 0));
    return result_of(renameat2(old.folder, old.name, new.folder, new.name, flags));
}

int files_link(const char *from, const char *to)
{
    struct sight old;
    int r = files_look(from, &old);
    if (r < 0)
        return r;
    struct verdict new = policy_judge(to, false);
    r = check_arrival(to, &new, old.st.st_mode);
    if (r < 0)
        return r;
    if (old.verdict.read_only || !is_direct(new.zone) || new.zone != old.verdict.zone)
        return -EXDEV;
    return link_or_rename(LAYER_HOST, from, to, true, 0);
}

static int check_departure(const char *path, const struct sight *sight)
{
    const struct verdict *verdict = &sight->verdict;
    if (verdict->read_only)
        return -EROFS;
    if (verdict->pinned)
        return -EBUSY;
    struct stat st;
    if (policy_is_vital(path, verdict) && layer_stat(LAYER_HOST, path, &st) != -ENOENT)
        return -EPERM;
    /* With an empty lock of the sandbox's in its place, the host's git would rename that over the user's file. */
    if (verdict->zone == ZONE_LOCK && sight->origin == FROM_HOST && verdict->kind != GIT_INDEX &&
        time(NULL) - sight->st.st_ctime < ABANDONED_LOCK_S)
        return -EPERM;
    return 0;
}

static int remove_from_host(const char *path, bool is_folder)
{
    AUTO_PLACE(place);
    int r = place_open(LAYER_HOST, path, &place);
    return r < 0 ? r : result_of(unlinkat(place.folder, place.name, is_folder ? AT_REMOVEDIR : 0));
}

static int remove_seen(const char *path, const struct sight *sight)
{
    enum zone zone = sight->verdict.zone;
    bool is_folder = S_ISDIR(sight->st.st_mode);
    struct stat st;
    if (zone == ZONE_KEPT)
        return layer_stat(LAYER_HOST, path, &st) == -ENOENT ? store_forget(path) : store_white_out(path);
    if (sight->origin == FROM_DRAFT)
        draft_end(draft_find(path));
    if (zone == ZONE_LOCK && sight->origin == FROM_DRAFT)
        return 0;
    int r = remove_from_host(path, is_folder);
    if (zone == ZONE_PLAIN || (r < 0 && (r != -ENOENT || zone != ZONE_FILTERED)))
        return r;
    policy_note_made(path, false);
    return zone == ZONE_DATA && !is_folder ? 0 : store_forget(path);
}

int files_remove(const char *path)
{
    struct sight sight;
    int r = files_look(path, &sight);
    if (r == 0)
        r = check_departure(path, &sight);
    if (r < 0)
        return r;
    if (S_ISDIR(sight.st.st_mode) && sight.verdict.zone != ZONE_PLAIN) {
        AUTO_LISTING struct listing listing = { 0 };
        r = listing_read(path, &listing);
        if (r < 0 || listing.count > 0)
            return r < 0 ? r : -ENOTEMPTY;
    }
    return remove_seen(path, &sight);
}

static int copy_to_host(const char *from, const struct sight *sight, const char *to)
{
    AUTO_FREE char *random = text_random_hex(8), *folder = parent_of(to);
    AUTO_FREE char *temporary = xasprintf("%s/tmp_%s", folder, random);
    AUTO_CLOSE int copy = layer_open(LAYER_HOST, temporary, O_WRONLY | O_CREAT | O_EXCL, sight->st.st_mode & 0777);
    if (copy < 0)
        return copy;
    int r = copy_seen(from, sight, copy);
    if (r == 0)
        r = link_or_rename(LAYER_HOST, temporary, to, false, 0);
    if (r < 0)
        remove_from_host(temporary, false);
    return r;
}

static int copy_to_lock(const char *from, const struct sight *sight, const char *to)
{
    AUTO_CLOSE int draft = files_open(to, O_WRONLY | O_CREAT | O_TRUNC, sight->st.st_mode);
    return draft < 0 ? draft : copy_seen(from, sight, draft);
}

static int copy_to_filtered(const char *from, const struct sight *sight, const char *to)
{
    AUTO_CLOSE int file = open_seen(from, sight, O_RDONLY);
    if (file < 0)
        return file;
    bool is_its_lock = sight->origin == FROM_DRAFT && streq(after_prefix(from, to), ".lock");
    int r = publish(to, file, is_its_lock ? draft_find(from) : NULL);
    struct draft *replaced = r == 0 ? draft_find(to) : NULL;
    if (replaced)
        draft_end(replaced);
    return r;
}

/* Between zones only the contents move, so that no descriptor that is open on the old file can change the new one. */
static int copy_across(const char *from, const struct sight *sight, const char *to, enum zone zone)
{
    if (zone == ZONE_KEPT && sight->verdict.zone == ZONE_KEPT && sight->origin == FROM_STORE) {
        int r = store_forget(to);
        return r < 0 ? r : link_or_rename(LAYER_STORE, from, to, true, 0);
    }
    if (!S_ISREG(sight->st.st_mode))
        return -EXDEV;
    if (zone == ZONE_KEPT)
        return copy_to_store(from, sight, to);
    if (zone == ZONE_LOCK)
        return copy_to_lock(from, sight, to);
    return zone == ZONE_FILTERED ? copy_to_filtered(from, sight, to) : copy_to_host(from, sight, to);
}

static int check_move(const char *from, const struct sight *old, const char *to)
{
    bool is_folder = S_ISDIR(old->st.st_mode);
    struct verdict new = policy_judge(to, is_folder);
    int r = check_departure(from, old);
    if (r == 0)
        r = check_arrival(to, &new, old->st.st_mode);
    if (r < 0 || !is_folder)
        return r;
    /* What a folder holds is judged by its name. `mv` answers EXDEV by copying file after file. */
    if (old->verdict.zone != ZONE_PLAIN || new.zone != ZONE_PLAIN || new.pinned)
        return -EXDEV;
    return policy_check_move(from, to);
}

int files_rename(const char *from, const char *to, unsigned flags)
{
    if (flags & ~(unsigned)(RENAME_NOREPLACE | RENAME_EXCHANGE))
        return -EINVAL;
    struct sight old, replaced;
    int r = files_look(from, &old);
    if (r == 0)
        r = check_move(from, &old, to);
    if (r < 0)
        return r;
    int found = files_look(to, &replaced);
    if (found < 0 && (found != -ENOENT || (flags & RENAME_EXCHANGE)))
        return found;
    if (found == 0 && (flags & RENAME_NOREPLACE))
        return -EEXIST;
    r = flags & RENAME_EXCHANGE ? check_move(to, &replaced, from) : 0;
    if (r < 0)
        return r;

    enum zone zone = policy_judge(to, S_ISDIR(old.st.st_mode)).zone;
    if (is_direct(zone) && zone == old.verdict.zone)
        return link_or_rename(LAYER_HOST, from, to, false, flags);
    if (flags & RENAME_EXCHANGE)
        return -EXDEV;
    r = copy_across(from, &old, to, zone);
    if (r < 0)
        return r;
    /* A lock has gone with its file by now, and a new one at that name would be the host's. */
    if (old.origin == FROM_DRAFT && !draft_find(from))
        return 0;
    return remove_seen(from, &old);
}

int files_open_attributes(const char *path, bool changes_mode)
{
    struct sight sight;
    int r = files_look(path, &sight);
    if (r < 0)
        return r;
    if (sight.verdict.read_only)
        return -EROFS;
    if (sight.origin == FROM_INDEX_VIEW || (sight.verdict.zone == ZONE_LOCK && sight.origin == FROM_HOST))
        return -ENODATA;
    if (sight.verdict.zone != ZONE_KEPT || sight.origin != FROM_HOST)
        return open_seen(path, &sight, O_PATH);
    if (!changes_mode || !S_ISREG(sight.st.st_mode))
        return -ENODATA;
    r = copy_to_store(path, &sight, path);
    return r < 0 ? r : layer_open(LAYER_STORE, path, O_PATH, 0);
}

static struct draft *draft_behind(const char *path, int file)
{
    struct draft *draft = draft_find(path);
    struct stat st;
    return draft && draft->host_lock < 0 && fstat(file, &st) == 0 && st.st_ino == draft->inode ? draft : NULL;
}

int files_publish(const char *path, int file)
{
    const struct draft *draft = draft_behind(path, file);
    return draft ? publish(path, draft->file, NULL) : 0;
}

void files_end_draft(const char *path, int file)
{
    struct draft *draft = draft_behind(path, file);
    if (draft)
        draft_end(draft);
}

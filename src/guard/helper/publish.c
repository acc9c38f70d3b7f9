#include "guard/helper/publish.h"

#include <stdio.h>

#include "base/alloc.h"
#include "git/config.h"
#include "git/fetch_fence.h"
#include "git/index.h"
#include "guard/helper/config_copy.h"
#include "guard/helper/excludes.h"
#include "guard/helper/index_view.h"
#include "guard/helper/layers.h"
#include "guard/helper/policy.h"

enum {
    MAX_ORDERS_BYTES = 64 << 20
};

struct publication {
    const char *path;
    struct verdict verdict;
    struct slice written;
    struct stat st; /* of what was written */
    struct draft *lock;
};

/* As git does it: the lock gets the contents, and then the name. */
static int replace_on_host(const struct publication *job, struct slice contents)
{
    struct stat old;
    int r = layer_stat(LAYER_HOST, job->path, &old);
    if (r < 0 && r != -ENOENT)
        return r;
    if (r == 0 && !S_ISREG(old.st_mode))
        return -EPERM;
    mode_t mode = r == 0 ? old.st_mode & 0777 : (job->st.st_mode & 0666) | 0600;

    int lock = job->lock->host_lock;
    AUTO_PLACE(place);
    r = place_open(LAYER_HOST, job->lock->path, &place);
    if (r < 0)
        return r;
    if (ftruncate(lock, 0) < 0 || lseek(lock, 0, SEEK_SET) < 0)
        return negative_errno();
    r = write_all(lock, contents.data, contents.len);
    if (r < 0)
        return r;
    if (fchmod(lock, mode) < 0)
        return negative_errno();
    if (job->verdict.kind == GIT_INDEX && futimens(lock, (struct timespec[]){ job->st.st_atim, job->st.st_mtim }) < 0)
        return negative_errno();
    return renameat(place.folder, place.name, place.folder, strrchr(job->path, '/') + 1) < 0 ? negative_errno() : 0;
}

/* The sandbox may hold the lock and still write the file itself. The host's git is kept out either way. */
static int begin_lock(struct publication *job)
{
    AUTO_FREE char *usual = xasprintf("%s.lock", job->path);
    AUTO_FREE char *name = draft_find(usual) ? xasprintf("%s.lock", usual) : xstrdup(usual);
    int r = draft_begin(name, true, 0600, &job->lock);
    return r == -EEXIST ? -EBUSY : r;
}

/* Gives -ENODATA if the config has the fence already. */
static int read_fenced(const char *config, struct buf *out)
{
    AUTO_BUF struct buf text = { 0 };
    int r = layer_read(LAYER_HOST, config, GIT_MAX_CONFIG_BYTES, &text);
    if (r < 0 && r != -ENOENT)
        return r;
    return git_config_fence(buf_slice(&text), out) ? 0 : -ENODATA;
}

/*
 * In the config of the repository that was there at the start, since the sandbox can remove that of a submodule which it
 * has made. It takes the lock only if there is something to change, and then reads the config again.
 */
static int fence_fetch(const struct publication *index)
{
    AUTO_FREE char *config = xasprintf("%.*sconfig", (int)(index->verdict.in_git - index->path), index->path);
    struct publication job = { .path = config, .st.st_mode = 0644 };
    AUTO_BUF struct buf first = { 0 }, fenced = { 0 };
    int r = read_fenced(config, &first);
    if (r == 0)
        r = begin_lock(&job);
    if (r < 0)
        return r == -ENODATA ? 0 : r;
    r = read_fenced(config, &fenced);
    if (r == 0)
        r = replace_on_host(&job, buf_slice(&fenced));
    draft_end(job.lock);
    return r == -ENODATA ? 0 : r;
}

static int publish_index(const struct publication *job)
{
    AUTO_BUF struct buf changed = { 0 };
    bool has_fences = false;
    int r = index_view_for_host(job->path, job->written, job->verdict.guards_git, &changed, &has_fences);
    if (r < 0 && r != -ENODATA)
        return r;
    struct slice contents = r == 0 ? buf_slice(&changed) : job->written;
    r = has_fences ? fence_fetch(job) : 0;
    return r < 0 ? r : replace_on_host(job, contents);
}

static int publish_config(const struct publication *job)
{
    AUTO_BUF struct buf before = { 0 }, after = { 0 };
    struct stat st;
    /* The user's link stays as it is, and so does the file behind it. */
    if (layer_stat(LAYER_HOST, job->path, &st) == 0 && !S_ISREG(st.st_mode))
        return -EPERM;
    int r = config_copy_set(job->path, job->verdict.in_git, job->written, job->st.st_mode, &after);
    if (r < 0)
        return r;
    layer_read(LAYER_HOST, job->path, GIT_MAX_CONFIG_BYTES, &before);
    if (!slice_equal(buf_slice(&before), buf_slice(&after)))
        r = replace_on_host(job, buf_slice(&after));
    return r < 0 ? r : config_copy_passed(job->path, buf_slice(&after));
}

/* The copy is written last: it counts only for as long as it is newer than the host's file. */
static int publish_orders(const struct publication *job)
{
    AUTO_BUF struct buf harmless = { 0 };
    bool has_form = git_harmless_form(job->verdict.in_git, job->written, &harmless);
    if (!has_form && job->verdict.kind == GIT_HEAD)
        return -EPERM;
    int r = has_form ? replace_on_host(job, buf_slice(&harmless)) : 0;
    if (r < 0)
        return r;
    if (has_form && slice_equal(buf_slice(&harmless), job->written))
        return store_forget(job->path);
    return store_write(LAYER_STORE, job->path, job->written, job->st.st_mode);
}

/* What `git submodule` writes: a way up, and then down to a folder whose config and hooks are guarded. */
static bool leads_to_guarded_module(const char *path, struct slice text)
{
    if (!slice_take_prefix(&text, "gitdir: ") || text.len == 0 || memchr(text.data, '\0', text.len))
        return false;
    text.len -= text.data[text.len - 1] == '\n';
    AUTO_FREE char *folder = parent_of(path);
    while (slice_take_prefix(&text, "../"))
        text_replace(&folder, parent_of(folder));
    AUTO_FREE char *config = xasprintf("%s/%.*s/config", streq(folder, "/") ? "" : folder, SLICE_ARGS(text));
    if (strstr(config, "/../") || strstr(config, "/./") || strstr(config, "//") || strpbrk(config, "\r\n"))
        return false;
    struct verdict verdict = policy_judge(config, false);
    return verdict.kind == GIT_CONFIG && verdict.zone == ZONE_FILTERED && strstr(config, "/modules/");
}

/* One that the host has already is never changed. */
static int publish_pointer(const struct publication *job)
{
    AUTO_BUF struct buf present = { 0 };
    int r = layer_read(LAYER_HOST, job->path, GIT_MAX_CONFIG_BYTES, &present);
    if (r == 0 && slice_equal(buf_slice(&present), job->written))
        return store_forget(job->path);
    if (r != -ENOENT || !leads_to_guarded_module(job->path, job->written))
        return store_write(LAYER_STORE, job->path, job->written, job->st.st_mode);
    AUTO_CLOSE int file = layer_open(LAYER_HOST, job->path, O_WRONLY | O_CREAT | O_EXCL, 0644);
    if (file < 0)
        return file;
    policy_note_made(job->path, true);
    r = write_all(file, job->written.data, job->written.len);
    return r < 0 ? r : store_forget(job->path);
}

static int publish_excludes(const struct publication *job)
{
    AUTO_BUF struct buf own = { 0 };
    excludes_for_host(job->written, &own);
    return replace_on_host(job, buf_slice(&own));
}

static int publish_locked(const struct publication *job)
{
    if (job->verdict.is_excludes)
        return publish_excludes(job);
    if (job->verdict.kind == GIT_INDEX)
        return publish_index(job);
    return job->verdict.kind == GIT_CONFIG ? publish_config(job) : publish_orders(job);
}

static size_t size_limit(enum git_kind kind)
{
    return kind == GIT_INDEX ? GIT_MAX_INDEX_BYTES : kind == GIT_ORDERS ? MAX_ORDERS_BYTES : GIT_MAX_CONFIG_BYTES;
}

int publish(const char *path, int file, struct draft *lock)
{
    struct publication job = { .path = path, .verdict = policy_judge(path, false), .lock = lock };
    AUTO_BUF struct buf written = { 0 };
    int r = read_whole(file, size_limit(job.verdict.kind), &written);
    if (r < 0)
        return r;
    if (fstat(file, &job.st) < 0)
        return negative_errno();
    job.written = buf_slice(&written);
    if (job.verdict.pointer)
        return publish_pointer(&job);
    if (lock)
        return publish_locked(&job);

    r = begin_lock(&job);
    if (r < 0)
        return r;
    r = publish_locked(&job);
    draft_end(job.lock);
    return r;
}

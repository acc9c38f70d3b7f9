#include "guard/helper/changes.h"

#include <search.h>
#include <sys/inotify.h>

#include "guard/helper/files.h"
#include "guard/helper/herald.h"

#define NAME_EVENTS (IN_CREATE | IN_DELETE | IN_MOVED_FROM | IN_MOVED_TO)

enum {
    MAX_ABSENT_NAMES = 64 /* in one folder */
};

static struct {
    int inotify;
    struct fuse_session *session;
    void *by_watch; /* a tsearch() tree of nodes */
    size_t watches_left;
} changes = { .inotify = -1 };

int changes_begin(struct fuse_session *session, size_t most_watches)
{
    changes.inotify = most_watches > 0 ? inotify_init1(IN_NONBLOCK | IN_CLOEXEC) : -1;
    changes.session = session;
    changes.watches_left = changes.inotify < 0 ? 0 : most_watches;
    return changes.inotify;
}

static int by_watch(const void *a, const void *b)
{
    return ((const struct node *)a)->watch - ((const struct node *)b)->watch;
}

static struct node *node_with(int watch)
{
    struct node *const *found = tfind(&(struct node){ .watch = watch }, &changes.by_watch, by_watch);
    return found ? *found : NULL;
}

static void drop_watch(struct node *node)
{
    tdelete(node, &changes.by_watch, by_watch);
    node->watch = 0;
    changes.watches_left++;
}

bool changes_watch(struct node *folder, const char *path)
{
    if (folder->watch > 0 || changes.watches_left == 0)
        return false;
    AUTO_CLOSE int fd = layer_open(LAYER_HOST, path, O_PATH | O_DIRECTORY, 0);
    uint32_t events = NAME_EVENTS | IN_MODIFY | IN_ATTRIB | IN_CLOSE_WRITE | IN_EXCL_UNLINK;
    int watch = fd < 0 ? -1 : inotify_add_watch(changes.inotify, OWN_FD_PATH(fd), events);
    if (watch <= 0)
        return false;
    /* One folder has one watch. A node that has lost its name gives that up, and any other keeps it. */
    struct node *earlier = node_with(watch);
    AUTO_FREE char *other_path = earlier ? node_path(earlier, NULL) : NULL;
    if (other_path)
        return false;
    if (earlier)
        drop_watch(earlier);
    folder->watch = watch;
    changes.watches_left--;
    if (!tsearch(folder, &changes.by_watch, by_watch))
        abort();
    return true;
}

void changes_unwatch(struct node *node)
{
    if (node->watch <= 0)
        return;
    inotify_rm_watch(changes.inotify, node->watch);
    drop_watch(node);
}

bool changes_note_absent(struct node *folder, const char *name)
{
    if (folder->watch <= 0)
        return false;
    if (strv_contains(&folder->absent, name))
        return true;
    if (folder->absent.len == MAX_ABSENT_NAMES)
        return false;
    strv_add(&folder->absent, name);
    return true;
}

/* This takes no lock in the kernel. It drops the contents too once it sees another time or size. */
static void forget_attributes(struct node *node)
{
    fuse_lowlevel_notify_inval_inode(changes.session, node_id(node), -1, 0);
}

void changes_forget_listing(const struct node *folder)
{
    if (folder->was_listed)
        fuse_lowlevel_notify_inval_inode(changes.session, node_id(folder), 0, 0);
}

/* The sandbox's own changes come here too. Those are in the nodes already, so nothing differs. */
static void compare(struct node *folder, const char *name, uint32_t events)
{
    AUTO_FREE char *path = node_path(folder, name);
    if (!path)
        return;
    struct sight sight;
    bool exists = files_look(path, &sight) == 0;
    struct node *node = node_find(folder, name);
    if (node && exists && node_is(node, &sight.st)) {
        if (is_unchanged(&node->seen, &sight.st) && node->seen.st_mode == sight.st.st_mode)
            return;
        node_update(node, &sight.st);
        forget_attributes(node);
        if (events & (IN_MODIFY | IN_CLOSE_WRITE | IN_ATTRIB))
            herald_send(events & IN_ATTRIB ? NEWS_ATTRIBUTES : NEWS_WRITTEN, folder, name, sight.st.st_mode & S_IFMT);
        return;
    }
    if (exists && (node || (events & NAME_EVENTS)))
        herald_send(NEWS_MADE, folder, name, sight.st.st_mode & S_IFMT);
    else if (exists && sight.origin != FROM_NOWHERE)
        herald_send(events & IN_ATTRIB ? NEWS_ATTRIBUTES : NEWS_WRITTEN, folder, name, sight.st.st_mode & S_IFMT);
    else if (node)
        herald_send(NEWS_REMOVED, folder, name, node->seen.st_mode & S_IFMT);
}

/* Events were lost. To forget a name that is still right would detach whatever is mounted there. */
static void recheck(struct node *node)
{
    node->has_good_cache = false;
    forget_attributes(node);
    changes_forget_listing(node);
    AUTO_FREE char *path = node->parent ? node_path(node, NULL) : NULL;
    struct sight sight;
    if (path && (files_look(path, &sight) < 0 || !node_is(node, &sight.st)))
        herald_send(NEWS_STALE, node->parent, node->name, 0);
    STRV_EACH(name, &node->absent)
        if (!node_find(node, name))
            herald_send(NEWS_STALE, node, name, 0);
}

static void take_event(const struct inotify_event *event)
{
    if (event->mask & IN_Q_OVERFLOW)
        nodes_each(recheck);
    struct node *folder = node_with(event->wd);
    if (!folder)
        return;
    if (event->mask & IN_IGNORED)
        drop_watch(folder);
    if (event->len == 0 || (event->mask & NAME_EVENTS)) {
        forget_attributes(folder);
        changes_forget_listing(folder);
    }
    if (event->len > 0)
        compare(folder, event->name, event->mask);
}

void changes_read(void)
{
    static char events[1 << 14] __attribute__((aligned(__alignof__(struct inotify_event))));
    ssize_t len = read(changes.inotify, events, sizeof events);
    for (ssize_t at = 0; at < len;) {
        const struct inotify_event *event = (const struct inotify_event *)(events + at);
        take_event(event);
        at += (ssize_t)(sizeof *event + event->len);
    }
}

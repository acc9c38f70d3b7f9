#include "guard/helper/object_folders.h"

#include <signal.h>
#include <sys/signalfd.h>

#include "base/list.h"
#include "guard/helper/layers.h"

struct object_folder {
    int fd;
    uid_t owner;
};

static LIST_TYPE(struct object_folder) folders;
static int signals = -1;

/* dnotify, because inotify instances are few for each user, and closing one takes longer than the rest of a stop. */
int object_folders_watch(const struct strv *paths, const char *source)
{
    sigset_t set;
    sigemptyset(&set);
    sigaddset(&set, SIGIO);
    sigprocmask(SIG_BLOCK, &set, NULL);
    signals = signalfd(-1, &set, SFD_NONBLOCK | SFD_CLOEXEC);
    if (signals < 0)
        return negative_errno();
    STRV_EACH(path, paths) {
        AUTO_CLOSE int fd = path_is_within(path, source) ? layer_open(LAYER_HOST, path, O_RDONLY | O_DIRECTORY, 0) : -1;
        struct stat st;
        if (fd < 0 || fstat(fd, &st) < 0 || (st.st_mode & S_IXUSR) == 0)
            continue;
        /* A kernel without dnotify leaves the repair to the end. */
        fcntl(fd, F_NOTIFY, DN_ATTRIB | DN_MULTISHOT);
        LIST_ADD(&folders, { take_fd(&fd), st.st_uid });
    }
    return signals;
}

void object_folders_repair(void)
{
    struct signalfd_siginfo ignored;
    (void)!read(signals, &ignored, sizeof ignored);
    LIST_EACH(folder, &folders) {
        struct stat st;
        if (fstat(folder->fd, &st) < 0)
            continue;
        if (st.st_uid != folder->owner)
            (void)!fchown(folder->fd, folder->owner, (gid_t)-1);
        if ((st.st_mode & S_IXUSR) == 0)
            fchmod(folder->fd, (st.st_mode & 07777) | S_IRWXU);
    }
}

/* The host's file watcher. Whatever a guest asks for, it gets one answer, and a watch only on something inside. */
#include <arpa/inet.h>
#include <sys/inotify.h>
#include <sys/socket.h>

#include "base/fs.h"
#include "fuzz.h"
#include "fuzz_init.h"
#include "init/watch.h"
#include "scratch.h"
#include "wire/init.h"

enum {
    MAX_STEPS = 32,
};

/* All that may be watched. Each link is watched as itself. */
static const char *const inside[] = { ".", "folder", "folder/file", "out", "up" };

static void fill(int root)
{
    CHECK(mkdirat(root, "folder", 0755) == 0 && mknodat(root, "folder/file", S_IFREG | 0644, 0) == 0);
    CHECK(symlinkat(SCRATCH_OUTSIDE, root, "out") == 0 && symlinkat("..", root, "up") == 0);
}

/* The kernel numbers an instance's watches from 1, so a higher number than these get is a watch on something else. */
static void ask_for_all_inside(int guest)
{
    TABLE_EACH(path, inside) {
        AUTO_BUF struct buf request = { 0 };
        uint32_t mask = htonl(IN_MODIFY);
        buf_add(&request, &mask, sizeof mask);
        buf_add_str(&request, *path);
        CHECK(frame_send(guest, FRAME_WATCH, buf_slice(&request)) >= 0);
    }
}

void fuzz_watch(struct slice input)
{
    AUTO_CLOSE int start = open_dir_at(AT_FDCWD, ".");
    AUTO_SCRATCH int root = scratch_begin();
    AUTO_CLOSE int guest = -1, host = open_pair(&guest);
    fill(root);
    ask_for_all_inside(guest);
    size_t asked = ARRAY_LEN(inside), highest = ARRAY_LEN(inside);
    struct slice step;
    while (asked < MAX_STEPS && slice_take_field(&input, '|', &step)) {
        enum frame_type type = FRAME_WATCH + take_choice(&step, 3);
        CHECK(frame_send(guest, type, step) >= 0);
        if (type == FRAME_WATCH_RESULT)
            break;
        asked++;
        /* What is watched again after that gets a new number. */
        if (type == FRAME_UNWATCH)
            highest += ARRAY_LEN(inside);
    }
    CHECK(shutdown(guest, SHUT_WR) == 0);
    watch_host_serve(host, root, -1);
    CHECK(fchdir(start) == 0);
    close_fd(&host);

    AUTO_BUF struct buf payload = { 0 };
    size_t answered = 0;
    for (int type; (type = frame_receive(guest, &payload)) >= 0;) {
        if (type == FRAME_WATCH_EVENTS)
            continue;
        int result = (int)frame_number(buf_slice(&payload));
        CHECK(type == FRAME_WATCH_RESULT && result > -4096 && result <= (int)highest);
        answered++;
        CHECK(answered > ARRAY_LEN(inside) || result == (int)answered);
    }
    CHECK(answered == asked);
}

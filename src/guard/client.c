#include "guard/client.h"

#include "base/fs.h"
#include "base/message.h"
#include "base/process.h"

int guard_check_device(struct error *err)
{
    AUTO_CLOSE int device = open(GUARD_DEVICE, O_RDWR | O_CLOEXEC);
    if (device >= 0)
        return 0;
    int code = negative_errno();
    const char *remedy = code == -EACCES ? "run 'sudo chmod 666 " GUARD_DEVICE "', the mode that most hosts give it"
                                         : "run 'sudo modprobe fuse', or give a container '--device " GUARD_DEVICE "'";
    return error_set(err, code, "cannot open " GUARD_DEVICE " (%s); %s", strerror(-code), remedy);
}

int guard_start(const struct guard_start *start, pid_t *ret_pid, struct error *err)
{
    AUTO_BUF struct buf bytes = { 0 };
    buf_add(&bytes, start->source, strlen(start->source) + 1);
    guard_plan_encode(start->plan, &bytes);
    AUTO_CLOSE int plan = make_input_file(buf_slice(&bytes));
    if (plan < 0)
        return error_code(err, plan, "cannot start kitbox-guard");
    AUTO_CLOSE int channel = spawn_helper("kitbox-guard", -1, true, ret_pid, err);
    if (channel < 0)
        return channel;
    AUTO_JSON json_t *request =
        json_pack("{s:b, s:b}", "servesAll", start->serves_all, "servesWorkTree", start->serves_work_tree);
    int r = message_send(channel, request, &(struct message_fds){ { plan, start->store }, 2 });
    return r < 0 ? error_code(err, r, "cannot start kitbox-guard") : take_fd(&channel);
}

int guard_mount(int channel, const struct idmap *map, int backing, struct error *err)
{
    AUTO_CLOSE int users = open("/proc/self/ns/user", O_RDONLY | O_CLOEXEC);
    if (users < 0)
        return error_errno(err, "cannot open the sandbox's user namespace");
    bool single = map->kind == IDMAP_SINGLE;
    AUTO_JSON json_t *request = json_pack("{s:I, s:I, s:b}", "uid", (json_int_t)(single ? 0 : map->uid.user), "gid",
                                          (json_int_t)(single ? 0 : map->gid.user), "keepsGroups", single);
    int r = message_send(channel, request, &(struct message_fds){ { users, backing }, 2 });
    if (r < 0)
        return error_code(err, r, "kitbox-guard has ended");
    AUTO_FDS struct message_fds fds = { 0 };
    r = message_receive_reply(channel, "kitbox-guard", NULL, &fds, err);
    if (r < 0)
        return r;
    return fds.count == 1 ? take_fd(&fds.fd[0]) : error_set(err, -EMFILE, "too many open files");
}

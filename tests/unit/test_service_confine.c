/* Each action is tried in a child process: free, and confined as a service's helper with each set of rights. */
#include "unit.h"

#include <net/if.h>
#include <netinet/in.h>
#include <sched.h>
#include <signal.h>
#include <stdio.h>
#include <sys/ioctl.h>
#include <sys/mman.h>
#include <sys/syscall.h>

#include "base/fs.h"
#include "base/idmap.h"
#include "base/process.h"
#include "linux/confine.h"

static char folder[] = "/tmp/kitbox-confine-XXXXXX";
static int udp = -1; /* connected to itself, as a helper's socket is to its target */
static struct sockaddr_in own_address = { AF_INET };

static bool use_own_folder(void)
{
    AUTO_CLOSE int file = open("new", O_WRONLY | O_CREAT | O_CLOEXEC, 0600);
    return file >= 0 && mkdirat(AT_FDCWD, "below", 0700) == 0 &&
           renameat(AT_FDCWD, "new", AT_FDCWD, "below/new") == 0 && unlinkat(AT_FDCWD, "below/new", 0) == 0 &&
           unlinkat(AT_FDCWD, "below", AT_REMOVEDIR) == 0;
}

static bool read_outside(void)
{
    return open("../private", O_RDONLY | O_CLOEXEC) >= 0;
}

static bool look_outside(void)
{
    return stat(folder, &(struct stat){ 0 }) == 0;
}

/* A program that is not there is told from a call that is refused. */
static bool run_program(void)
{
    return execl("/no-such-program", "none", NULL) < 0 && errno == ENOENT;
}

static bool make_process(void)
{
    return fork() >= 0;
}

static bool leave_group(void)
{
    return setpgid(0, 0) == 0;
}

static bool signal_group(void)
{
    return kill(0, 0) == 0;
}

static bool map_code(void)
{
    return mmap(NULL, 1, PROT_READ | PROT_EXEC, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0) != MAP_FAILED;
}

static bool make_socket(void)
{
    return socket(AF_UNIX, SOCK_STREAM, 0) >= 0 || socket(AF_INET, SOCK_DGRAM, 0) >= 0;
}

static bool send_to_target(void)
{
    return send(udp, "", 1, 0) == 1;
}

static bool send_to_address(void)
{
    return sendto(udp, "", 1, 0, (struct sockaddr *)&own_address, sizeof own_address) == 1;
}

static bool send_message_to_address(void)
{
    return sendmsg(udp, &(struct msghdr){ .msg_name = &own_address, .msg_namelen = sizeof own_address }, 0) == 0;
}

static bool connect_again(void)
{
    return connect(udp, (struct sockaddr *)&own_address, sizeof own_address) == 0;
}

/* `rights` is null for a free process. */
static bool succeeds(bool (*action)(void), const struct confinement_rights *rights)
{
    pid_t pid = fork();
    if (pid == 0) {
        struct error err = { 0 };
        int own = open_dir_at(AT_FDCWD, ".");
        if (rights && (confine_server(own, *rights, &err) < 0 || confine_child(*rights, &err) < 0))
            _exit(2);
        syscall(SYS_exit_group, action() ? 0 : 1); /* the sanitizers' _exit() makes calls of its own */
    }
    int status = spawn_wait(pid);
    assert_in_range(status, 0, 1);
    return status == 0;
}

static const struct confinement_rights none = { 0 }, all = { .writes_folder = true, .takes_descriptors = true };

static void no_right_leads_out(UNUSED void **state)
{
    bool (*const actions[])(void) = { read_outside, look_outside, run_program, make_process,    leave_group,
                                      signal_group, map_code,     make_socket, send_to_address, send_message_to_address,
                                      connect_again };
    TABLE_EACH(action, actions)
        if (!succeeds(*action, NULL) || succeeds(*action, &none) || succeeds(*action, &all))
            fail_msg("action %td", action - actions);
}

static void what_is_given_can_be_used(UNUSED void **state)
{
    assert_true(succeeds(send_to_target, &none));
    assert_true(succeeds(use_own_folder, &all));
    assert_false(succeeds(use_own_folder, &none));
}

static int set_up(UNUSED void **state)
{
    AUTO_ERROR struct error err = { 0 };
    struct idmap own = { .kind = IDMAP_SINGLE, .uid.own = geteuid(), .gid.own = getegid() };
    if (idmap_enter(&own, &err) < 0)
        fail_msg("%s", err.message);
    assert_int_equal(unshare(CLONE_NEWNET), 0);
    udp = socket(AF_INET, SOCK_DGRAM | SOCK_CLOEXEC, 0);
    assert_int_equal(ioctl(udp, SIOCSIFFLAGS, &(struct ifreq){ .ifr_name = "lo", .ifr_flags = IFF_UP }), 0);
    own_address = (struct sockaddr_in){ AF_INET, htons(7000), { htonl(INADDR_LOOPBACK) } };
    assert_int_equal(bind(udp, (struct sockaddr *)&own_address, sizeof own_address), 0);
    assert_true(connect_again());

    assert_true(mkdtemp(folder) && chdir(folder) == 0);
    assert_int_equal(replace_file_at(AT_FDCWD, "private", slice_of(""), 0600, false), 0);
    return mkdir("own", 0700) < 0 ? -1 : chdir("own");
}

static int tear_down(UNUSED void **state)
{
    return remove_tree_at(AT_FDCWD, folder);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(no_right_leads_out),
        cmocka_unit_test(what_is_given_can_be_used),
    };
    return cmocka_run_group_tests(tests, set_up, tear_down);
}

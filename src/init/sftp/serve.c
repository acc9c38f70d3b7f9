#include "init/sftp/serve.h"

#include <sys/prctl.h>

#include "base/fs.h"
#include "base/message.h"
#include "init/forward.h"
#include "init/sftp/packet.h"
#include "init/sftp/server.h"
#include "init/user.h"
#include "linux/rights.h"

/*
 * For a command, exec() leaves root the rights of the bounding set, and any other user none. We go on without one, and
 * init may have more: in a guest it can mount.
 */
static int keep_rights_of_command(void)
{
    uint32_t kept = 0;
    for (int right = 0; right < 32 && geteuid() == 0; right++)
        if (prctl(PR_CAPBSET_READ, right) == 1)
            kept |= 1U << right;
    return rights_keep(kept);
}

/* A link to /proc/self/fd/N would lead to whatever init has open, such as a log on the host. */
static int close_others(int stream)
{
    AUTO_CLOSE int nothing = open("/dev/null", O_RDWR | O_CLOEXEC);
    for (int fd = 0; fd <= STDERR_FILENO; fd++)
        if (nothing < 0 || dup2(nothing, fd) < 0)
            return -1;
    close_fd(&nothing);
    for (int fd = STDERR_FILENO + 1; fd < stream; fd++)
        close(fd);
    return close_range((unsigned)stream + 1, ~0U, 0);
}

static int enter(int stream, const json_t *request, struct error *err)
{
    AUTO_ACCOUNT struct account user = { 0 };
    int r = user_find(json_get_text(request, "user"), &user, err);
    if (r < 0)
        return r;
    r = user_become(&user, err);
    if (r < 0)
        return r;
    /* Some hosts make a process dumpable when it changes user, and commands could then open what we have. */
    if (prctl(PR_SET_DUMPABLE, 0) < 0 || keep_rights_of_command() < 0 || close_others(stream) < 0)
        return error_errno(err, "cannot give up init's rights");
    user_adopt_umask(request);
    const char *home = json_get_text(request, "home");
    return chdir(home) < 0 ? error_errno(err, "cannot enter %s", home) : 0;
}

/* Answers the whole requests in `input`. Small replies go out together. False when the conversation is over. */
static bool answer_all(struct sftp *sftp, struct buf *input, struct buf *output, int stream)
{
    struct slice rest = buf_slice(input);
    int r;
    do {
        r = sftp_answer(sftp, &rest, output);
        if (r > 0 && output->len < SFTP_MAX_DATA)
            continue;
        if (write_all(stream, output->data, output->len) < 0)
            return false;
        buf_consume(output, output->len);
    } while (r > 0);
    buf_consume(input, input->len - rest.len);
    return r == 0;
}

void sftp_serve(int stream, const json_t *request)
{
    forward_end_at_stop();
    AUTO_ERROR struct error err = { 0 };
    int r = enter(stream, request, &err);
    if (message_send_result(stream, r, &err) < 0 || r < 0)
        return;

    AUTO_BUF struct buf passwd = { 0 }, group = { 0 }, input = { 0 }, output = { 0 };
    read_file_at(AT_FDCWD, "/etc/passwd", ACCOUNT_FILE_LIMIT, &passwd);
    read_file_at(AT_FDCWD, "/etc/group", ACCOUNT_FILE_LIMIT, &group);
    CLEANUP(sftp_free)
    struct sftp sftp = {
        .home = json_get_text(request, "home"),
        .passwd = buf_slice(&passwd),
        .group = buf_slice(&group),
    };
    do {
        ssize_t n = read(stream, buf_reserve(&input, SFTP_MAX_PACKET), SFTP_MAX_PACKET);
        if (n <= 0)
            return;
        buf_commit(&input, (size_t)n);
    } while (answer_all(&sftp, &input, &output, stream));
}

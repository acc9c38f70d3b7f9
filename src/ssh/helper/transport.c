#include "ssh/helper/transport.h"

#include <signal.h>
#include <sys/prctl.h>
#include <sys/socket.h>

#include "base/dirs.h"
#include "base/fs.h"
#include "base/process.h"
#include "store/paths.h"

/* OpenSSH tells a server that its reader has gone, as in `ssh HOST yes | head`, only if the name starts like this. */
#define SERVER_NAME "OpenSSH-compatible_kitbox_" KITBOX_VERSION

enum {
    KEY_FILE_LIMIT = 16 << 10,
    COPY_CHUNK = 256 << 10,
};

static int start_copier(int from, int to, struct error *err)
{
    pid_t pid = fork();
    if (pid < 0)
        return error_errno(err, "cannot fork");
    if (pid > 0)
        return 0;
    /* The one that writes to ssh outlives us, until it has passed on all that we said. */
    if (from == STDIN_FILENO)
        prctl(PR_SET_PDEATHSIG, SIGKILL);
    if (dup2(from, STDIN_FILENO) < 0 || dup2(to, STDOUT_FILENO) < 0 || close_range(STDERR_FILENO, ~0U, 0) < 0)
        _exit(1);
    static char chunk[COPY_CHUNK];
    ssize_t n;
    do
        n = read(STDIN_FILENO, chunk, sizeof chunk);
    while (n > 0 && write_all(STDOUT_FILENO, chunk, (size_t)n) == 0);
    shutdown(STDOUT_FILENO, SHUT_WR);
    _exit(0);
}

/* ssh gives its ProxyCommand two pipes, and libssh wants one socket. Returns that. */
static int join_standard_streams(struct error *err)
{
    AUTO_CLOSE int ours = -1, theirs = -1;
    int r = make_socket_pair(&ours, &theirs, err);
    if (r < 0)
        return r;
    r = start_copier(STDIN_FILENO, theirs, err);
    if (r < 0)
        return r;
    r = start_copier(theirs, STDOUT_FILENO, err);
    if (r < 0)
        return r;
    AUTO_CLOSE int nothing = open("/dev/null", O_RDWR | O_CLOEXEC);
    if (nothing < 0 || dup2(nothing, STDIN_FILENO) < 0 || dup2(nothing, STDOUT_FILENO) < 0 ||
        fcntl(ours, F_SETFL, O_NONBLOCK) < 0)
        return error_errno(err, "cannot take over the standard streams");
    return take_fd(&ours);
}

/* The key guards nothing. It is kept only because an editor with an SSH client of its own would warn of a new one. */
static ssh_key get_host_key(void)
{
    AUTO_FREE char *path = path_in_data(SSH_HOST_KEY_FILE);
    AUTO_BUF struct buf stored = { 0 };
    ssh_key key = NULL;
    if (read_file_at(AT_FDCWD, path, KEY_FILE_LIMIT, &stored) == 0 &&
        ssh_pki_import_privkey_base64(buf_str(&stored), NULL, NULL, NULL, &key) == SSH_OK)
        return key;
    if (ssh_pki_generate(SSH_KEYTYPE_ED25519, 0, &key) != SSH_OK)
        return NULL;
    char *text = NULL;
    if (ssh_pki_export_privkey_base64(key, NULL, NULL, NULL, &text) == SSH_OK)
        replace_file_at(AT_FDCWD, path, slice_of(text), 0600, false);
    ssh_string_free_char(text);
    return key;
}

static void free_listener(ssh_bind *listener)
{
    ssh_bind_free(*listener);
}

int transport_open(ssh_session *ret, struct error *err)
{
    AUTO_CLOSE int sock = join_standard_streams(err);
    if (sock < 0)
        return sock;
    CLEANUP(free_listener) ssh_bind listener = ssh_bind_new();
    ssh_session session = *ret = ssh_new();
    ssh_key key = get_host_key();
    if (!listener || !session || !key)
        return error_set(err, -EIO, "libssh cannot make a session with an Ed25519 key");
    /* The host's settings for libssh's servers are for those that listen on a network. */
    if (ssh_bind_options_set(listener, SSH_BIND_OPTIONS_PROCESS_CONFIG, &(bool){ false }) < 0 ||
        ssh_bind_options_set(listener, SSH_BIND_OPTIONS_IMPORT_KEY, key) < 0 ||
        ssh_bind_options_set(listener, SSH_BIND_OPTIONS_BANNER, SERVER_NAME) < 0 ||
        ssh_bind_accept_fd(listener, session, take_fd(&sock)) != SSH_OK)
        return error_set(err, -EIO, "libssh cannot serve: %s", ssh_get_error(listener));
    if (ssh_handle_key_exchange(session) != SSH_OK)
        return error_set(err, -EPROTO, "the SSH handshake failed: %s", ssh_get_error(session));
    ssh_set_blocking(session, false);
    return 0;
}

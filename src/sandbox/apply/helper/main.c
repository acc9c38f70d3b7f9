/*
 * kitbox-refs: scans the folder that is its standard input, and writes the records (scan.h) to its output. It is a program
 * of its own to keep libseccomp out of `kitbox`. If it fails, the output has the cause instead.
 */
#include "base/env.h"
#include "base/fs.h"
#include "linux/confine.h"
#include "sandbox/apply/scan.h"

static int scan(bool is_git_folder, struct error *err)
{
    int r = confine_reader(STDIN_FILENO, STDOUT_FILENO, err);
    if (r < 0)
        return r;
    AUTO_CLOSE int top = open("/", O_RDONLY | O_DIRECTORY | O_CLOEXEC);
    if (top < 0)
        return error_errno(err, "cannot open it");
    AUTO_BUF struct buf records = { 0 };
    r = git_scan_folder(top, is_git_folder, &records);
    if (r < 0)
        return error_code(err, r, "cannot read one of its folders");
    r = write_all(STDOUT_FILENO, records.data, records.len);
    return r < 0 ? error_code(err, r, "cannot pass on its refs") : 0;
}

int main(int argc, char **argv)
{
    env_use(environ);
    if (argc != 2 || (!streq(argv[1], SCAN_GIT_FOLDER) && !streq(argv[1], SCAN_FILES))) {
        notice("kitbox-refs is a helper that kitbox starts by itself");
        return 1;
    }
    AUTO_ERROR struct error err = { 0 };
    int r = scan(streq(argv[1], SCAN_GIT_FOLDER), &err);
    if (r < 0)
        write_all(STDOUT_FILENO, err.message, strlen(err.message));
    /* Handlers that run at exit, such as a sanitizer's, would need calls that are refused by now. */
    _exit(r < 0);
}

/*
 * Input: what a sandbox sends on one connection to its Kit registry, where the upload "a" has begun. Without the
 * registry's chroot, nothing outside its folder may be touched, and each blob must be what its name says.
 */
#include <glob.h>
#include <sys/socket.h>

#include "base/digest.h"
#include "base/fs.h"
#include "caps/kit_registry/helper/api.h"
#include "fuzz.h"
#include "scratch.h"

static void check_blobs(void)
{
    CLEANUP(globfree) glob_t blobs = { 0 };
    glob("*/blobs/sha256/*", 0, NULL, &blobs);
    for (size_t i = 0; i < blobs.gl_pathc; i++) {
        AUTO_BUF struct buf bytes = { 0 };
        CHECK(read_file_at(AT_FDCWD, blobs.gl_pathv[i], SIZE_MAX / 2, &bytes) >= 0);
        AUTO_FREE char *digest = digest_of(buf_slice(&bytes));
        CHECK(streq(digest_hex(digest), basename(blobs.gl_pathv[i])));
    }
}

void fuzz(struct slice input)
{
    AUTO_CLOSE int start = open_dir_at(AT_FDCWD, "."), client = -1, server = open_pair(&client);
    AUTO_SCRATCH int folder = scratch_begin();
    CHECK(fchdir(folder) == 0 && mkdir(API_UPLOADS, 0700) == 0);
    CHECK(replace_file_at(AT_FDCWD, API_UPLOADS "/a", slice_of(""), 0600, false) >= 0);
    CHECK(write_all(client, input.data, input.len) >= 0 && shutdown(client, SHUT_WR) == 0);
    client_serve(server, api_answer);
    check_blobs();
    CHECK(fchdir(start) == 0);
}

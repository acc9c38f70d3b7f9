/* Stands in for libFuzzer where the compiler has none: runs the target on each file in a folder. */
#include <stdio.h>

#include "base/fs.h"
#include "fuzz.h"

int main(int argc, char **argv)
{
    AUTO_STRV struct strv names = { 0 };
    CHECK(argc == 2 && list_dir_at(AT_FDCWD, argv[1], &names) >= 0 && names.len > 0);
    STRV_EACH(name, &names) {
        AUTO_FREE char *path = path_join(argv[1], name);
        AUTO_BUF struct buf contents = { 0 };
        CHECK(read_file_at(AT_FDCWD, path, SIZE_MAX / 2, &contents) >= 0);
        AUTO_FREE uint8_t *exact = memcpy(xmalloc(contents.len), buf_str(&contents), contents.len);
        (void)fprintf(stderr, "%s\n", path);
        LLVMFuzzerTestOneInput(exact, contents.len);
    }
    return 0;
}

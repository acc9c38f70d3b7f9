/* kitbox-diff: prints and merges the changes of text files. libgit2 is given only bytes, and opens no repository. */
#include <git2.h>

#include "base/env.h"
#include "tree/helper/operations.h"

int main(void)
{
    static const struct operation_row rows[] = {
        { "diff", operation_diff },
        { "apply", operation_apply, .writes = true, .writes_host_from_view = true },
        { NULL },
    };
    env_use(environ);
    git_libgit2_init();
    session_serve(rows);
}

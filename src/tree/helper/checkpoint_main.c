/* kitbox-checkpoint: takes checkpoints of a folder, and goes back to them. */
#include "base/env.h"
#include "tree/helper/operations.h"

int main(void)
{
    static const struct operation_row rows[] = {
        { "take", operation_take },      { "begin", operation_begin },
        { "expire", operation_expire },  { "undo", operation_undo, .writes = true },
        { "list", operation_list },      { "base", operation_read_base },
        { "held", operation_find_held }, { NULL },
    };
    env_use(environ);
    session_serve(rows);
}

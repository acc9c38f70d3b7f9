#include "guard/helper/excludes.h"

#include "base/alloc.h"
#include "guard/helper/policy.h"

#define BLOCK_BEGIN "# Hidden by kitbox. Only the sandbox has these lines."
#define BLOCK_END "# End of what kitbox hides."

bool excludes_for_sandbox(const char *path, struct slice text, struct buf *out)
{
    AUTO_FREE char *info = parent_of(path), *git_folder = parent_of(info);
    AUTO_STRV struct strv patterns = { 0 };
    policy_list_hidden(git_folder, &patterns);
    if (patterns.len == 0)
        return false;
    buf_add(out, text.data, text.len);
    if (text.len > 0 && text.data[text.len - 1] != '\n')
        buf_add_char(out, '\n');
    AUTO_FREE char *lines = strv_join(&patterns, "\n");
    buf_printf(out, BLOCK_BEGIN "\n%s\n" BLOCK_END "\n", lines);
    return true;
}

void excludes_for_host(struct slice written, struct buf *out)
{
    bool is_in_block = false;
    for (struct slice rest = written, line; rest.len > 0;) {
        struct slice before = rest;
        slice_take_field(&rest, '\n', &line);
        /* Each of our patterns begins with a slash. */
        is_in_block = slice_is(line, BLOCK_BEGIN) || (is_in_block && line.len > 0 && line.data[0] == '/');
        if (!is_in_block && !slice_is(line, BLOCK_END))
            buf_add(out, before.data, before.len - rest.len);
    }
}

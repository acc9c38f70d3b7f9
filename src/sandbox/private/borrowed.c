#include "sandbox/private/borrowed.h"

#include "base/alloc.h"
#include "base/fs.h"
#include "base/text.h"
#include "base/ui.h"
#include "workspace/workspace.h"

enum {
    LIST_LIMIT = 64 << 10,
};

void borrowed_warn(const struct settings *settings, const struct private_view *view)
{
    AUTO_FREE char *objects = path_join(view->folder, view->is_repository ? "objects" : ".git/objects");
    AUTO_FREE char *list = path_join(objects, "info/alternates");
    AUTO_CLOSE int file = open_without_links(list, O_RDONLY | O_NONBLOCK | O_NOCTTY);
    AUTO_BUF struct buf text = { 0 };
    if (file < 0 || read_all(file, LIST_LIMIT, &text) < 0)
        return;
    for (struct slice rest = buf_slice(&text), line; slice_take_field(&rest, '\n', &line);) {
        if (line.len == 0 || line.data[0] == '#')
            continue;
        AUTO_FREE char *named = slice_dup(line), *store = path_follow_text(objects, named);
        AUTO_FREE char *printable = text_printable(store);
        if (!workspaces_hold(settings, store))
            notice(
                "warning: git will fail inside, because %s borrows objects from a folder that the sandbox cannot see. "
                "Create it again with the workspace %s:ro too, or after 'git repack -a' and removing %s",
                view->folder, printable, list);
    }
}

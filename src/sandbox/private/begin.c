#include "sandbox/private/begin.h"

#include "base/alloc.h"
#include "base/fs.h"
#include "isolate/live_layer.h"
#include "isolate/stack.h"
#include "sandbox/private/views.h"
#include "workspace/private_files.h"

static int note_left_out(int layer, int copy, int host)
{
    AUTO_STRV struct strv paths = { 0 };
    int r = live_find(copy, host, &paths);
    return r < 0 ? r : live_write(layer, &paths);
}

static int begin_view(const struct sandbox *sandbox, const char *folder, struct error *err)
{
    AUTO_CLOSE int host = open_without_links(folder, O_RDONLY | O_DIRECTORY);
    struct stat top;
    if (host < 0 || fstat(host, &top) < 0)
        return error_code(err, host < 0 ? host : negative_errno(), "cannot open %s", folder);
    AUTO_FREE char *owner = private_view_owner(sandbox, folder);
    AUTO_CLOSE int layer = stack_push(owner, err);
    if (layer < 0)
        return layer;
    AUTO_CLOSE int copy = mkdirat(layer, UPPER_FOLDER, 0700) < 0 ? negative_errno() : open_dir_at(layer, UPPER_FOLDER);
    if (copy < 0)
        return error_code(err, copy, "cannot make a private copy of %s", folder);

    bool needs_host = false;
    int r = private_files_begin(sandbox, folder, copy, &needs_host, err);
    if (r < 0)
        return r;
    r = needs_host ? note_left_out(layer, copy, host) : 0;
    if (r >= 0 && fchmod(copy, top.st_mode & 07777) < 0)
        r = negative_errno();
    return r < 0 ? error_code(err, r, "cannot make a private copy of %s", folder) : 0;
}

int private_begin(const struct sandbox *sandbox, struct error *err)
{
    AUTO_PRIVATE_VIEWS struct private_views views = PRIVATE_VIEWS_INIT;
    private_views_list(&sandbox->settings, &views);
    LIST_EACH(view, &views.list) {
        int r = begin_view(sandbox, view->folder, err);
        if (r < 0)
            return r;
    }
    return 0;
}

#include "sandbox/private/begin.h"

#include "base/alloc.h"
#include "base/fs.h"
#include "isolate/stack.h"
#include "sandbox/private/borrowed.h"
#include "sandbox/private/left_out.h"
#include "sandbox/private/views.h"
#include "workspace/private_files.h"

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
    r = needs_host ? left_out_provide(&sandbox->settings, folder, host, layer, copy, err) : 0;
    if (r < 0)
        return error_wrap(err, r, "cannot make a private copy of %s", folder);
    /* A file that a power cut had emptied would look like the sandbox's work. */
    if (fchmod(copy, top.st_mode & 07777) < 0 || syncfs(copy) < 0)
        return error_errno(err, "cannot make a private copy of %s", folder);
    return 0;
}

int private_begin(const struct sandbox *sandbox, struct error *err)
{
    AUTO_PRIVATE_VIEWS struct private_views views = PRIVATE_VIEWS_INIT;
    private_views_list(&sandbox->settings, &views);
    LIST_EACH(view, &views.list) {
        borrowed_warn(&sandbox->settings, view);
        int r = begin_view(sandbox, view->folder, err);
        if (r < 0)
            return r;
    }
    return 0;
}

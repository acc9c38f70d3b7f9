#include "sandbox/apply/left_out.h"

#include "base/alloc.h"
#include "base/fs.h"
#include "base/text.h"
#include "isolate/stack.h"
#include "sandbox/private/views.h"
#include "store/paths.h"
#include "tree/changes.h"

void left_out_list_paths(const char *folder, const json_t *files, struct strv *paths)
{
    AUTO_FREE char *printable = text_printable(folder);
    JSON_EACH(path, json_object_get(files, "uncovered"))
        strv_add_owned(paths, path_follow_text(printable, json_string_value(path) ?: ""));
}

static bool is_folder(const char *path)
{
    return streq(strrchr(path, '/'), "/");
}

char *left_out_folder_of(const json_t *files, const char *path)
{
    for (const char *slash = strchr(path, '/'); slash; slash = strchr(slash + 1, '/')) {
        AUTO_FREE char *folder = xstrndup(path, (size_t)(slash - path)), *printable = text_printable(folder);
        JSON_EACH(item, json_object_get(files, "uncovered"))
            if (streq(after_prefix(json_string_value(item) ?: "", printable), "/"))
                return take_ptr(&folder);
    }
    return NULL;
}

static bool layer_may_have(const char *layer, const char *path)
{
    AUTO_FREE char *relative = path_join(layer, UPPER_FOLDER), *upper = path_in_data(relative);
    AUTO_CLOSE int top = open_dir_at(AT_FDCWD, upper);
    AUTO_CLOSE int found = top < 0 ? top : open_beneath(top, path, O_PATH | O_NOFOLLOW);
    return found != -ENOENT;
}

/* Whatever the sandbox writes is in a layer of the overlay above the lowest. True when in doubt. */
static bool was_written(const char *owner, const char *path)
{
    AUTO_ERROR struct error ignored = { 0 };
    AUTO_STRV struct strv names = { 0 };
    /* A backslash may stand for a byte that is not printable. */
    if (strchr(path, '\\') || stack_read(owner, &names, &ignored) < 0)
        return true;
    for (size_t i = 1; i < names.len; i++) {
        AUTO_FREE char *layer = path_join(FROZEN_FOLDER, names.items[i]);
        if (layer_may_have(layer, path))
            return true;
    }
    AUTO_FREE char *overlay = path_join(owner, OVERLAY_FOLDER);
    return layer_may_have(overlay, path);
}

void left_out_list_changed(const struct sandbox *sandbox, const char *folder, const json_t *files, struct strv *ignored,
                           struct strv *others)
{
    AUTO_FREE char *owner = private_view_owner(sandbox, folder);
    JSON_EACH(item, json_object_get(files, "uncovered")) {
        const char *path = json_string_value(item) ?: "";
        const char *reason = json_string_value(json_array_get(json_object_get(files, "reasons"), item_index));
        AUTO_FREE char *closed = xasprintf("/%s", path);
        if (is_folder(path) && !strstr(closed, "/.git/") && was_written(owner, path))
            strv_add(streq(reason, REASON_IGNORED) ? ignored : others, path);
    }
}

/* Saving a sandbox's root as a template, and managing those. */
#include <ctype.h>

#include "base/fs.h"
#include "image/template.h"
#include "linux/disk_reserve.h"
#include "sandbox/attach.h"
#include "sandbox/kitbox.h"
#include "sandbox/snapshot.h"
#include "sandbox/sweep.h"
#include "workspace/workspace.h"

/* The sandbox's name, in the characters that an image's may have. */
static char *default_tag(const char *sandbox)
{
    AUTO_BUF struct buf tag = { 0 };
    for (const char *c = sandbox; *c; c++)
        if (isalnum((unsigned char)*c))
            buf_printf(&tag, "%s%c", c > sandbox && !isalnum((unsigned char)c[-1]) ? "-" : "", tolower(*c));
    return buf_take(&tag);
}

/* Sandboxes of two projects may have had one name, and nobody has asked for the other's template to go. */
static int check_default_name(const char *name, const char *sandbox, const char *folder, struct error *err)
{
    AUTO_JSON json_t *record = NULL;
    int r = template_find(name, &record, err);
    if (r == -ENOENT)
        error_clear(err);
    if (r < 0)
        return r == -ENOENT ? 0 : r;
    const char *theirs = json_get_str(record, "folder");
    if (streq(theirs, folder))
        return 0;
    return error_set(err, -EEXIST,
                     "template '%s' exists, and %s%s. Give another TAG, or replace it with 'kitbox save %s %s'", name,
                     theirs && *theirs ? "was saved from a sandbox of " : "is not known to be this folder's",
                     theirs ?: "", sandbox, name);
}

static uint64_t layer_bytes(const struct image *image)
{
    uint64_t bytes = 0;
    JSON_EACH(layer, image->layers)
        bytes += (uint64_t)json_get_int(layer, "size");
    return bytes;
}

static int check_room(int fd, const char *path, const char *name, const char *digest, struct error *err)
{
    AUTO_IMAGE struct image image = { 0 };
    int r = image_load_stored(digest, &image, err);
    if (r == 0)
        r = disk_floor_check(&(struct disk_floor){ 0 }, fd, layer_bytes(&image), err);
    return r < 0 ? error_wrap(err, r, "template '%s' is saved, but %s cannot be written", name, path) : 0;
}

/* An older file of that name stays until the new one is whole. */
static int export_to(const char *path, const char *name, const char *digest, struct error *err)
{
    struct stat st;
    bool is_stream = stat(path, &st) == 0 && !S_ISREG(st.st_mode);
    AUTO_FREE char *temporary = temporary_name(path);
    UNUSED AUTO_CLOSE int note = is_stream ? -1 : sweep_note_temporary(temporary);
    AUTO_CLOSE int fd = is_stream ? open(path, O_WRONLY | O_CLOEXEC) : temporary_open_at(AT_FDCWD, temporary, 0600);
    if (fd < 0)
        return error_code(err, is_stream ? negative_errno() : fd, "cannot write %s", path);
    int r = is_stream ? 0 : check_room(fd, path, name, digest, err);
    if (r == 0)
        r = template_export(name, digest, fd, err);
    if (r == 0 && !is_stream && rename(temporary, path) < 0)
        r = error_errno(err, "cannot write %s", path);
    if (r < 0 && !is_stream)
        unlink(temporary);
    return r;
}

int kitbox_save(struct sandbox *sandbox, const char *tag, const char *output, char **ret_name, struct error *err)
{
    AUTO_FREE char *fallback = default_tag(sandbox->name), *name = NULL, *digest = NULL;
    int r = template_name(tag ?: fallback, &name, err);
    if (r < 0)
        return r;
    AUTO_FREE char *folder = xstrdup(workspaces_first(&sandbox->settings) ?: "");
    r = tag ? 0 : check_default_name(name, sandbox->name, folder, err);
    if (r < 0)
        return r;
    AUTO_CLOSE int control = attach_sandbox(sandbox, &(struct attach_mode){ .rescue = true }, err);
    if (control < 0)
        return control;
    r = snapshot_take(sandbox, control, &digest, err);
    if (r < 0)
        return r;
    r = template_put(name, digest, folder, err);
    if (r < 0)
        return r;
    r = output ? export_to(output, name, digest, err) : 0;
    if (r < 0)
        return r;
    *ret_name = take_ptr(&name);
    return 0;
}

int kitbox_list_templates(json_t **ret, struct strv *damaged, struct error *err)
{
    int r = template_list(ret, err);
    if (r < 0)
        return r;
    JSON_EACH(template, *ret) {
        AUTO_ERROR struct error ignored = { 0 };
        AUTO_IMAGE struct image image = { 0 };
        if (image_load_stored(json_get_text(template, "digest"), &image, &ignored) < 0)
            strv_add(damaged, json_get_text(template, "name"));
        json_object_del(template, "format");
        json_object_del(template, "folder");
        json_object_set_new(template, "size", json_integer((json_int_t)layer_bytes(&image)));
    }
    return 0;
}

static int put_names(const json_t *names, const char *digest, const struct results *loaded, struct error *err)
{
    JSON_EACH(given, names) {
        AUTO_FREE char *name = NULL;
        int r = template_name(json_string_value(given) ?: "", &name, err);
        if (r == 0)
            r = template_put(name, digest, NULL, err);
        if (r < 0)
            return r;
        loaded->add(loaded->context, name);
    }
    return 0;
}

int kitbox_load_templates(int archive, const char *tag, const struct results *loaded, struct error *err)
{
    AUTO_JSON json_t *images = NULL, *given = tag ? json_pack("[s]", tag) : NULL;
    int r = template_load(archive, &images, err);
    if (r < 0)
        return r;
    if (tag && json_array_size(images) > 1)
        return error_set(err, -EINVAL, "it holds several images, which cannot all be %s", tag);
    JSON_EACH(image, images) {
        const json_t *names = given ?: json_object_get(image, "names");
        if (json_array_size(names) == 0)
            return error_set(err, -EINVAL, "its image has no name; give one as TAG");
        r = put_names(names, json_get_text(image, "digest"), loaded, err);
        if (r < 0)
            return r;
    }
    return 0;
}

int kitbox_remove_template(const char *tag, struct error *err)
{
    return template_remove(tag, err);
}

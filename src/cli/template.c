/* save, and the commands for the templates that it makes. */
#include <ctype.h>

#include "base/alloc.h"
#include "base/fs.h"
#include "base/text.h"
#include "cli/commands.h"
#include "cli/output.h"
#include "cli/table.h"
#include "image/template.h"
#include "linux/disk_reserve.h"
#include "sandbox/attach.h"
#include "sandbox/create/naming.h"
#include "sandbox/snapshot.h"
#include "sandbox/sweep.h"
#include "workspace/exposure.h"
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
    AUTO_CLOSE int note = is_stream ? -1 : sweep_note_temporary(temporary);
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

static int run_save(const struct args *args, struct error *err)
{
    const char *output = args_value(args, "output");
    if (streq(output, "-"))
        return error_set(err, -EINVAL, "-o takes a file, since standard output gets the template's name");
    AUTO_SANDBOX struct sandbox sandbox = { 0 };
    int r = naming_find(args->operands.items[0], &sandbox, err);
    if (r < 0)
        return r;
    AUTO_FREE char *fallback = default_tag(sandbox.name), *name = NULL, *digest = NULL;
    r = template_name(args->operands.items[1] ?: fallback, &name, err);
    AUTO_FREE char *folder = xstrdup(workspaces_first(&sandbox.settings) ?: "");
    if (r == 0 && !args->operands.items[1])
        r = check_default_name(name, sandbox.name, folder, err);
    AUTO_CLOSE int control = r < 0 ? r : attach_sandbox(&sandbox, &(struct attach_mode){ .rescue = true }, err);
    r = control < 0 ? control : snapshot_take(&sandbox, control, &digest, err);
    if (r == 0)
        r = template_put(name, digest, folder, err);
    if (r == 0 && output)
        r = export_to(output, name, digest, err);
    if (r == 0)
        printf("%s\n", name);
    return r;
}

const struct command command_save = {
    .name = "save",
    .summary = "Save a sandbox's root filesystem as a template",
    .usage = "SANDBOX [TAG]",
    .completion.sandboxes = true,
    .details = "TAG is the sandbox's name unless given; use it with --template. Workspaces, volumes, credential\n"
               "files, the sandbox's CA and the files of its mixins are left out.",
    .options =
        (const struct cli_option[]){
            { "output", 'o', "FILE", "Also write a tar file for 'kitbox template load' or 'docker load'",
              .is_path = true },
            { 0 },
        },
    .min_operands = 1,
    .max_operands = 2,
    .run = run_save,
};

static int run_ls(const struct args *args, struct error *err)
{
    AUTO_JSON json_t *templates = NULL;
    int r = template_list(&templates, err);
    if (r < 0)
        return r;
    AUTO_TABLE struct table table = { 0 };
    table_add(&table, "NAME", "DIGEST", "SIZE", "CREATED");
    JSON_EACH(template, templates) {
        AUTO_IMAGE struct image image = { 0 };
        bool whole = image_load_stored(json_get_text(template, "digest"), &image, err) == 0;
        uint64_t bytes = layer_bytes(&image);
        json_object_del(template, "format");
        json_object_del(template, "folder");
        json_object_set_new(template, "size", json_integer((json_int_t)bytes));
        AUTO_FREE char *size = text_size(bytes), *digest = xstrndup(json_get_text(template, "digest"), 19);
        table_add(&table, json_get_str(template, "name"), digest, whole ? size : "damaged",
                  json_get_str(template, "created"));
    }
    AUTO_JSON json_t *listing = json_pack("{s:O}", "templates", templates);
    if (args_flag(args, "json"))
        output_json(listing);
    else if (!args_flag(args, "quiet"))
        table_print(&table);
    else
        JSON_EACH(template, templates)
            puts(json_get_text(template, "name"));
    return 0;
}

static int put_names(const json_t *names, const char *digest, struct error *err)
{
    JSON_EACH(given, names) {
        AUTO_FREE char *name = NULL;
        int r = template_name(json_string_value(given) ?: "", &name, err);
        if (r == 0)
            r = template_put(name, digest, NULL, err);
        if (r < 0)
            return r;
        printf("%s\n", name);
    }
    return 0;
}

static int run_load(const struct args *args, struct error *err)
{
    const char *path = args->operands.items[0], *tag = args->operands.items[1];
    int r = exposure_check_path(path, err);
    if (r < 0)
        return r;
    AUTO_CLOSE int fd = streq(path, "-") ? fcntl(STDIN_FILENO, F_DUPFD_CLOEXEC, 0) : open(path, O_RDONLY | O_CLOEXEC);
    if (fd < 0)
        return error_errno(err, "cannot read %s", path);
    AUTO_JSON json_t *images = NULL, *given = tag ? json_pack("[s]", tag) : NULL;
    r = template_load(fd, &images, err);
    if (r == 0 && tag && json_array_size(images) > 1)
        r = error_set(err, -EINVAL, "it holds several images, which cannot all be %s", tag);
    JSON_EACH(image, images) {
        const json_t *names = given ?: json_object_get(image, "names");
        if (r == 0 && json_array_size(names) == 0)
            r = error_set(err, -EINVAL, "its image has no name; give one as TAG");
        if (r == 0)
            r = put_names(names, json_get_text(image, "digest"), err);
    }
    return r < 0 ? error_wrap(err, r, "%s", path) : 0;
}

static int run_rm(const struct args *args, struct error *err)
{
    int status = 0;
    STRV_EACH(name, &args->operands) {
        if (template_remove(name, err) == 0) {
            puts(name);
        } else {
            error_print(err);
            status = EXIT_FAILED;
        }
    }
    return status;
}

static const struct command command_template_ls = {
    .name = "ls",
    .alias = "list",
    .summary = "List templates",
    .options = (const struct cli_option[]){ { "json", 0, NULL, "Print JSON" },
                                            { "quiet", 'q', NULL, "Print only the names" },
                                            { 0 } },
    .run = run_ls,
};

static const struct command command_template_load = {
    .name = "load",
    .summary = "Make templates of the images in a Docker or OCI tar file",
    .usage = "FILE|- [TAG]",
    .min_operands = 1,
    .max_operands = 2,
    .run = run_load,
};

static const struct command command_template_rm = {
    .name = "rm",
    .alias = "remove",
    .summary = "Remove templates",
    .usage = "TAG...",
    .details = "Sandboxes made from them go on working. 'kitbox prune' then frees the space.",
    .min_operands = 1,
    .max_operands = SIZE_MAX,
    .run = run_rm,
};

const struct command command_template = {
    .name = "template",
    .summary = "Manage saved root filesystems",
    .subcommands = (const struct command *const[]){ &command_template_ls, &command_save, &command_template_load,
                                                    &command_template_rm, NULL },
};

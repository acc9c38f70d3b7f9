/* save, and the commands for the templates that it makes. */

#include "base/alloc.h"
#include "base/fs.h"
#include "base/text.h"
#include "cli/commands.h"
#include "cli/output.h"
#include "cli/table.h"
#include "sandbox/kitbox.h"
#include "workspace/exposure.h"

static int run_save(const struct args *args, struct error *err)
{
    const char *output = args_value(args, "output");
    if (streq(output, "-"))
        return error_set(err, -EINVAL, "-o takes a file, since standard output gets the template's name");
    AUTO_SANDBOX struct sandbox sandbox = { 0 };
    int r = kitbox_find(args->operands.items[0], &sandbox, err);
    if (r < 0)
        return r;
    AUTO_FREE char *name = NULL;
    r = kitbox_save(&sandbox, args->operands.items[1], output, &name, err);
    if (r < 0)
        return r;
    puts(name);
    return 0;
}

const struct command command_save = {
    .name = "save",
    .summary = "Save a sandbox's root filesystem as a template",
    .usage = "SANDBOX [TAG]",
    .completion.sandboxes = true,
    .details = "TAG is the sandbox's name unless given; use it with --template. Workspaces, volumes, credential\n"
               "files, the sandbox's CA and the files of its mixins are left out.",
    .options =
        (const struct option[]){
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
    AUTO_STRV struct strv damaged = { 0 };
    int r = kitbox_list_templates(&templates, &damaged, err);
    if (r < 0)
        return r;
    AUTO_TABLE struct table table = { 0 };
    table_add(&table, "NAME", "DIGEST", "SIZE", "CREATED");
    JSON_EACH(template, templates) {
        bool whole = !strv_contains(&damaged, json_get_text(template, "name"));
        AUTO_FREE char *size = text_size((uint64_t)json_get_int(template, "size")),
                       *digest = xstrndup(json_get_text(template, "digest"), 19);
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

static int run_load(const struct args *args, struct error *err)
{
    const char *path = args->operands.items[0], *tag = args->operands.items[1];
    int r = exposure_check_path(path, err);
    if (r < 0)
        return r;
    AUTO_CLOSE int fd = streq(path, "-") ? fcntl(STDIN_FILENO, F_DUPFD_CLOEXEC, 0) : open(path, O_RDONLY | O_CLOEXEC);
    if (fd < 0)
        return error_errno(err, "cannot read %s", path);
    r = kitbox_load_templates(fd, tag, &output_names, err);
    return r < 0 ? error_wrap(err, r, "%s", path) : 0;
}

static int run_rm(const struct args *args, struct error *err)
{
    int status = 0;
    STRV_EACH(name, &args->operands) {
        if (kitbox_remove_template(name, err) == 0) {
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
    .options = (const struct option[]){ { "json", 0, NULL, "Print JSON" },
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

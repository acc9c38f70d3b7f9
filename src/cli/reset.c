/* reset, and `sbx prune`: removing sandboxes wholesale. */
#include <stdio.h>

#include "base/alloc.h"
#include "base/dirs.h"
#include "caps/kit_registry/kit_registry.h"
#include "caps/storage.h"
#include "cli/commands.h"
#include "control/control.h"
#include "image/prune.h"
#include "image/store.h"
#include "image/template.h"
#include "sandbox/clone/fetch.h"
#include "sandbox/manage.h"
#include "sandbox/packages.h"
#include "sandbox/sweep.h"
#include "sandbox/usage.h"
#include "secret/secrets.h"
#include "store/state.h"

/* The answer may come from a pipe, as scripts for `docker sandbox` give it. */
static int confirm(const struct args *args, const char *question, struct error *err)
{
    if (args_flag(args, "force"))
        return 0;
    fprintf(stderr, "%s Go on? [y/N] ", question);
    char line[16] = "";
    if (!fgets(line, sizeof line, stdin) || !isatty(STDIN_FILENO))
        fputc('\n', stderr);
    struct slice answer = slice_trim(slice_of(line));
    return slice_is_nocase(answer, "y") || slice_is_nocase(answer, "yes")
               ? 0
               : error_refuse(err, "nothing was removed; answer y, or add -f");
}

static int list_sandboxes(bool only_stopped, struct strv *names, struct error *err)
{
    AUTO_JSON json_t *rows = NULL;
    int r = state_query("SELECT name, id FROM sandboxes ORDER BY name", NULL, &rows, err);
    JSON_EACH(row, rows) {
        AUTO_SANDBOX struct sandbox sandbox = { xstrdup(json_get_text(row, "id")),
                                                xstrdup(json_get_text(row, "name")) };
        if (!only_stopped || !control_is_running(&sandbox))
            strv_add(names, sandbox.name);
    }
    return r;
}

static int for_each_sandbox(const struct strv *names, int (*step)(const struct sandbox *sandbox, struct error *err),
                            struct error *err)
{
    int r = 0;
    for (size_t i = 0; r >= 0 && i < names->len; i++) {
        AUTO_SANDBOX struct sandbox sandbox = { 0 };
        r = sandbox_load_to_remove(names->items[i], &sandbox, err);
        if (r >= 0)
            r = step(&sandbox, err);
        else if (r == -ENOENT)
            r = 0;
    }
    return MIN(r, 0);
}

static int discard(const struct sandbox *sandbox, struct error *err)
{
    int r = manage_discard(sandbox, err);
    if (r == 0)
        puts(sandbox->name);
    return r;
}

/* All of them, or none if one holds work that exists nowhere else. */
static int remove_sandboxes(bool only_stopped, bool discard_work, struct error *err)
{
    AUTO_STRV struct strv names = { 0 };
    int r = list_sandboxes(only_stopped, &names, err);
    if (r == 0 && !discard_work)
        r = for_each_sandbox(&names, clone_check_fetched, err);
    return r < 0 ? r : for_each_sandbox(&names, discard, err);
}

static int remove_volumes(struct error *err)
{
    AUTO_JSON json_t *volumes = NULL;
    int r = storage_list(&volumes, err);
    JSON_EACH(volume, volumes)
        r = r < 0 ? r : storage_remove(volume, err);
    return MIN(r, 0);
}

static int remove_secrets(struct error *err)
{
    AUTO_JSON json_t *names = NULL;
    int r = secret_list(&names, err);
    JSON_EACH(name, names)
        r = r < 0 ? r : secret_remove(secret_name_of(name), err);
    return MIN(r, 0);
}

/* Only what kitbox made is named here: its data folder may hold other things, even a workspace. */
static int reset(const struct args *args, bool secrets, struct error *err)
{
    AUTO_FREE char *question = xasprintf("This removes every sandbox, volume, template, image and approval%s. "
                                         "Workspaces stay.",
                                         secrets ? ", and all stored secrets" : "");
    int r = confirm(args, question, err);
    if (r == 0)
        r = remove_sandboxes(false, args_flag(args, "force"), err);
    if (r < 0)
        return r;
    sweep_now();
    r = remove_volumes(err);
    if (r == 0)
        r = state_query("DELETE FROM approvals", NULL, NULL, err);
    if (r == 0)
        r = state_query("DELETE FROM recipes", NULL, NULL, err);
    if (r == 0 && secrets)
        r = remove_secrets(err);
    if (r == 0)
        r = store_hold_alone(err);
    AUTO_CLOSE int data = r < 0 ? r : dir_open(DIR_DATA, ".", err);
    r = data < 0 ? data : idmap_remove_tree(data, TEMPLATE_FOLDER, err);
    if (r == 0)
        r = idmap_remove_tree(data, KIT_REGISTRY_FOLDER, err) ?: idmap_remove_tree(data, PACKAGES_FOLDER, err);
    AUTO_STRV struct strv unused = { 0 };
    if (r == 0)
        r = usage_find_unused(true, &unused, err);
    return r < 0 ? r : prune_remove(&unused, err);
}

static const struct cli_option reset_options[] = {
    { "force", 'f', NULL, "Do not ask, and discard the unfetched work of clones" },
    { 0 },
};

static int run_reset(const struct args *args, struct error *err)
{
    return reset(args, args_flag(args, "secrets"), err);
}

const struct command command_reset = {
    .name = "reset",
    .summary = "Remove every sandbox, volume, template, image and approval; workspaces stay",
    .options = (const struct cli_option[]){ { "", .include = reset_options },
                                            { "secrets", 0, NULL, "Remove stored secrets too" },
                                            { 0 } },
    .run = run_reset,
};

static int run_sbx_reset(const struct args *args, struct error *err)
{
    return reset(args, !args_flag(args, "preserve-secrets"), err);
}

const struct command command_sbx_reset = {
    .name = "reset",
    .summary = "Remove every sandbox, volume, template, image, approval and secret; workspaces stay",
    .options = (const struct cli_option[]){ { "", .include = reset_options },
                                            { "preserve-secrets", 0, NULL, "Keep stored secrets" },
                                            { 0 } },
    .run = run_sbx_reset,
};

static int run_sbx_prune(const struct args *args, struct error *err)
{
    if (!args_flag(args, "dry-run"))
        return confirm(args, "This removes every stopped sandbox, and idle ones stop by themselves.", err)
                   ?: remove_sandboxes(true, false, err);
    AUTO_STRV struct strv names = { 0 };
    int r = list_sandboxes(true, &names, err);
    STRV_EACH(name, &names)
        puts(name);
    return r;
}

const struct command command_sbx_prune = {
    .name = "prune",
    .summary = "Remove the sandboxes that are stopped",
    .options = (const struct cli_option[]){ { "force", 'f', NULL, "Do not ask" },
                                            { "dry-run", 0, NULL, "Only list them" },
                                            { 0 } },
    .run = run_sbx_prune,
};

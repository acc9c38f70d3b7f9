/* What a sandbox writes in a git folder: names, and the files that the guard filters. */
#include "base/fs.h"
#include "fuzz.h"
#include "git/commands.h"
#include "git/config.h"
#include "git/control.h"
#include "git/destinations.h"
#include "git/index.h"
#include "git/settings.h"
#include "guard/helper/policy.h"

/* "HOST\1WANTED". The host's file gets exactly the settings that pass, and those are harmless. */
static void fuzz_passing(struct slice input)
{
    struct slice host_text = slice_of("");
    slice_take_field(&input, '\1', &host_text);
    AUTO_JSON json_t *host = git_config_parse(host_text), *wanted = git_config_parse(input);
    if (!host || !wanted)
        return;
    AUTO_JSON json_t *changes = git_settings_to_pass("config", host, wanted, true);
    AUTO_BUF struct buf changed = { 0 };
    CHECK(git_config_change(host_text, changes, &changed));
    JSON_EACH_KEY(name, values, changes) {
        CHECK(!strstr(strrchr(name, '.'), "url"));
        if (json_array_size(values) == 0)
            json_object_del(host, name);
        else
            json_object_set_nocheck(host, name, values);
    }
    AUTO_JSON json_t *after = git_config_parse(buf_slice(&changed));
    CHECK(json_equal(after, host));
}

/* "BEFORE\1NOW". Once a push is put back, there is nothing more to put back for the settings that were there. */
static void fuzz_destinations(struct slice input)
{
    struct slice before_text = slice_of("");
    slice_take_field(&input, '\1', &before_text);
    AUTO_JSON json_t *all = git_config_parse(before_text), *now = git_config_parse(input);
    AUTO_JSON json_t *before = git_destinations_of(all), *changes = git_destinations_to_restore(before, now);
    AUTO_BUF struct buf changed = { 0 };
    if (!now)
        return;
    CHECK(git_config_change(input, changes, &changed));
    AUTO_JSON json_t *after = git_config_parse(buf_slice(&changed));
    JSON_EACH_KEY(name, values, before)
        CHECK(!json_object_get(after, name) || json_equal(json_object_get(after, name), values));
}

/* A command, or a hook. One of git-lfs has no substitution of a command. */
static void fuzz_command(struct slice input)
{
    AUTO_FREE char *text = slice_dup(input);
    AUTO_STRV struct strv programs = { 0 }, arguments = { 0 };
    git_command_list_paths("filter.x.clean", text, &programs, &arguments);
    STRV_EACH(program, &programs)
        CHECK(strstr(text, program));
    CHECK(!git_is_lfs_hook("pre-push", input) || (!strchr(text, '`') && !strstr(text, "$(")));
}

/* "PATH\nCONTENTS". A harmless form is its own harmless form. */
static void fuzz_form(struct slice input)
{
    AUTO_FREE char *path = take_text(&input, '\n');
    AUTO_BUF struct buf form = { 0 }, again = { 0 };
    if (!git_harmless_form(path, input, &form))
        return;
    CHECK(git_harmless_form(path, buf_slice(&form), &again) && slice_equal(buf_slice(&form), buf_slice(&again)));
}

/* The first half may be a split index, and then the second is its shared part. What is written reads back the same. */
static void fuzz_index(struct slice input)
{
    size_t hash_bytes = take_choice(&input, 2) ? GIT_SHA256_BYTES : GIT_SHA1_BYTES;
    size_t own_bytes = (size_t)take_choice(&input, 256) * 2;
    struct slice own = input;
    slice_take(&input, own_bytes, &own);
    AUTO_GIT_INDEX struct git_index index = { 0 }, again = { 0 };
    if (!git_index_parse(own, hash_bytes, &index) || (index.link.len > 0 && !git_index_join(&index, input)))
        return;
    git_index_has_safe_paths(&index);
    git_index_has_offsets(own, hash_bytes);
    for (size_t i = 0; i < index.count; i++)
        git_entry_fence(&index.entries[i]);
    AUTO_BUF struct buf written = { 0 };
    git_index_write(&index, &written);
    if (!git_index_parse(buf_slice(&written), hash_bytes, &again))
        return;
    CHECK(again.count == index.count);
    for (size_t i = 0; i < index.count; i++) {
        CHECK(streq(git_entry_path(&index, &index.entries[i]), git_entry_path(&again, &again.entries[i])));
        CHECK(!git_entry_is_submodule(&again.entries[i]) || again.entries[i].assume_unchanged);
    }
}

/* "GLOB\nNAME". No control file is ever the host's own, and all below a hidden folder is hidden. */
static void fuzz_policy(struct slice input)
{
    AUTO_GUARD_PLAN struct guard_plan plan = { 0 };
    strv_add_owned(&plan.globs, take_text(&input, '\n'));
    strv_add(&plan.glob_folders, "/w");
    strv_add(&plan.git_folders, "/w/.git");
    strv_add(&plan.work_trees, "/w");
    policy_load(&plan, "/w", take_choice(&input, 2));
    AUTO_FREE char *name = take_text(&input, '\n'), *path = path_join("/w/.git", name), *child = path_join(path, "x");
    struct verdict verdict = policy_judge(path, false);
    CHECK(!git_is_control_file(name) || verdict.zone > ZONE_DATA);
    CHECK(!verdict.hidden || policy_judge(child, false).hidden);
}

void fuzz(struct slice input)
{
    static void (*const forms[])(struct slice) = { fuzz_passing, fuzz_form,         fuzz_index,
                                                   fuzz_policy,  fuzz_destinations, fuzz_command };
    void (*run)(struct slice) = forms[take_choice(&input, ARRAY_LEN(forms))];
    run(input);
}

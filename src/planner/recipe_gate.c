#include "planner/recipe_gate.h"

#include "base/alloc.h"
#include "base/fs.h"
#include "base/text.h"
#include "base/ui.h"
#include "build/git.h"
#include "store/state.h"
#include "workspace/exposure.h"

/* Returns 1 when a sandbox could have written to some part of the Kit's folder. */
static int was_exposed(const struct build *build, struct error *err)
{
    AUTO_FREE char *context = realpath(FD_PATH(build->folder), NULL);
    AUTO_FREE char *descriptor = realpath(build->source->kit.label, NULL); /* it may be a link */
    AUTO_JSON json_t *rows = NULL;
    int r = exposure_list(&rows, err);
    JSON_EACH(row, rows) {
        const char *workspace = json_get_text(row, "path");
        if (!context || !descriptor || path_is_within(context, workspace) || path_is_within(workspace, context) ||
            path_is_within(descriptor, workspace))
            return 1;
    }
    return r;
}

static void show(const struct build *build, bool from_git)
{
    AUTO_BUF struct buf text = { 0 };
    const json_t *listed = json_object_get(build->descriptor, "kits");
    buf_printf(&text, "The Kit %s %s. %s, outside any sandbox's rules:\n\n", build->source->ref,
               from_git ? "comes from a git repository"
                        : "is new or changed, in a folder that a sandbox could write to",
               listed ? "These Kits would be fetched with your logins" : "This recipe would run on your machine");
    JSON_EACH(kit, listed) {
        buf_printf(&text, "  | %s\n", json_get_text(kit, "ref"));
        JSON_EACH_KEY(name, value, json_object_get(kit, "args"))
            buf_printf(&text, "    with %s=%s\n", name, json_string_value(value) ?: "");
    }
    for (struct slice rest = slice_of(build->recipe.text ?: ""), line; slice_take_field(&rest, '\n', &line);)
        buf_printf(&text, "  | %.*s\n", SLICE_ARGS(line));
    JSON_EACH_KEY(name, value, build->recipe_args)
        buf_printf(&text, "  with %s=%s\n", name, json_string_value(value));
    STRV_EACH(source, &build->recipe.sources)
        buf_printf(&text, "  with %s from its folder\n", streq(source, ".") ? "every file" : source);
    buf_add_char(&text, '\n');
    AUTO_FREE char *safe = text_printable_lines(buf_str(&text));
    ui_show(safe);
}

static int confirm(const struct build *build, struct error *err)
{
    bool from_git = after_prefix(build->source->origin, GIT_PREFIX);
    int r = build->source->builtin ? 0 : from_git ? 1 : was_exposed(build, err);
    AUTO_JSON json_t *known = NULL;
    if (r <= 0)
        return r;
    r = state_query("SELECT 1 FROM recipes WHERE origin = ? AND digest = ?",
                    SQL_PARAMS(build->source->origin, build->content_key), &known, err);
    if (r < 0 || json_array_size(known) > 0)
        return r;
    if (!build->pull->yes || !build->pull->quiet)
        show(build, from_git);
    return build->pull->yes ? 0 : ui_approve("its recipe needs", err);
}

int recipe_gate_confirm(const struct build *build, struct error *err)
{
    return confirm(build, err)
               ?: state_query("INSERT OR IGNORE INTO recipes VALUES (?, ?)",
                              SQL_PARAMS(build->source->origin, build->content_key), NULL, err);
}

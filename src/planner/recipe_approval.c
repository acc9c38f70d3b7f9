#include "planner/recipe_approval.h"

#include "base/alloc.h"
#include "base/fs.h"
#include "base/text.h"
#include "base/ui.h"
#include "build/git.h"
#include "store/recipes.h"
#include "workspace/exposure.h"

/* Returns 1 when a sandbox could have written to some part of the Kit's folder. */
static int was_exposed(const struct build *build, struct error *err)
{
    AUTO_STRV struct strv exposed = { 0 };
    int r = exposure_list(&exposed, err);
    if (r < 0)
        return r;
    AUTO_FREE char *context = realpath(FD_PATH(build->folder), NULL);
    AUTO_FREE char *descriptor = realpath(build->source->kit.label, NULL); /* it may be a link out of the folder */
    if (!context || !descriptor)
        return 1;
    STRV_EACH(writable, &exposed)
        if (path_is_within(context, writable) || path_is_within(writable, context) ||
            path_is_within(descriptor, writable))
            return 1;
    return 0;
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
    if (build->source->builtin)
        return 0;
    bool from_git = after_prefix(build->source->origin, GIT_PREFIX);
    if (!from_git) {
        int exposed = was_exposed(build, err);
        if (exposed <= 0)
            return exposed;
    }
    int approved = recipes_find(build->source->origin, build->content_key, err);
    if (approved < 0)
        return approved;
    if (approved)
        return 0;

    if (!build->pull->yes || !build->pull->quiet)
        show(build, from_git);
    if (build->pull->yes)
        return 0;
    return ui_approve("its recipe needs", err);
}

int recipe_approve(const struct build *build, struct error *err)
{
    int r = confirm(build, err);
    if (r < 0)
        return r;
    return recipes_add(build->source->origin, build->content_key, err);
}

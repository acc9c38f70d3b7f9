/* The options that say which of the user's skills a sandbox gets, and what it may do with them. */
#include "base/dirs.h"
#include "base/fs.h"
#include "base/text.h"
#include "caps/skills.h"
#include "compose/plan.h"
#include "store/paths.h"
#include "workspace/exposure.h"
#include "workspace/workspace.h"

#define TYPE SANDBOX_TYPE("agent-skills@1")

static int choose_access(const struct option_use *use, struct settings *settings, struct error *err)
{
    const char *given = use->value;
    enum skills_access access = SKILLS_OFF;
    while (skills_access_names[access] && !streq(skills_access_names[access], given))
        access++;
    if (!skills_access_names[access])
        return error_set(err, -EINVAL, "--skills is off, readonly or readwrite, not '%s'", given);
    if (access == SKILLS_READ_WRITE) {
        AUTO_CLOSE int store = dir_open(DIR_DATA, SKILLS_FOLDER, err);
        if (store < 0)
            return store;
    }
    settings->skills = access;
    return 0;
}

static int choose_store(const struct option_use *use, struct settings *settings, struct error *err)
{
    const char *given = use->value;
    int r = exposure_check_path(given, err);
    if (r < 0)
        return r;
    AUTO_FREE char *cwd = given[0] == '/' ? NULL : getcwd(NULL, 0);
    AUTO_FREE char *absolute = cwd ? path_join(cwd, given) : xstrdup(given), *path = path_resolve(absolute);
    if (!*given || !text_is_utf8(slice_of(path)))
        return error_set(err, -EINVAL, "--skills-dir is a folder's path in UTF-8, not '%s'", given);
    text_replace(&settings->skills_dir, xstrdup(path));
    if (access(path, F_OK) < 0) {
        notice("warning: %s does not exist, so no skills are shared", path);
        return 0;
    }
    AUTO_SETTINGS struct settings shareable = { 0 };
    r = workspaces_parse(&(struct strv){ .items = (char *[]){ path, NULL }, .len = 1 }, false, &shareable, err);
    return r < 0 ? error_wrap(err, r, "--skills-dir is held to the rules for a workspace") : 0;
}

static bool writes_skills(const json_t *plan)
{
    JSON_EACH(request, json_object_get(plan, "capabilities"))
        if (streq(json_get_str(request, "type"), TYPE) &&
            streq(json_get_str(json_object_get(request, "config"), "mode"), "readwrite"))
            return true;
    return false;
}

/* "off" and "readonly" are limits, which hold with any Kits. */
static int check_access(UNUSED const struct option_use *use, const struct sandbox *draft, struct error *err)
{
    if (draft->settings.skills != SKILLS_READ_WRITE)
        return 0;
    if (!option_is_asked_for(draft->plan, TYPE))
        return option_refuse_unasked("skills readwrite", TYPE, err);
    if (plan_capability(draft->plan, TYPE) && !writes_skills(draft->plan))
        notice("the skills stay read-only in spite of --skills readwrite, because no Kit asks to change them; add one "
               "whose agent-skills@1 has 'mode: readwrite'");
    return 0;
}

static int check_store(const struct option_use *use, const struct sandbox *draft, struct error *err)
{
    if (draft->settings.skills == SKILLS_OFF)
        return error_refuse(err, "--skills-dir has no effect with --skills off; drop it, or add --skills readonly");
    return option_is_asked_for(draft->plan, TYPE) ? 0 : option_refuse_unasked(use->name, TYPE, err);
}

static bool has_same_access(UNUSED const struct option_use *use, const struct settings *given,
                            const struct sandbox *existing)
{
    if (!plan_capability(existing->plan, TYPE) && given->skills != SKILLS_READ_WRITE)
        return true;
    enum skills_access stored = existing->settings.skills;
    return given->skills == (stored == SKILLS_UNCHOSEN ? SKILLS_READ_ONLY : stored);
}

static bool has_same_store(UNUSED const struct option_use *use, const struct settings *given,
                           const struct sandbox *existing)
{
    return option_same_text(given->skills_dir, existing->settings.skills_dir);
}

/* It is kept even while no Kit asks for the skills, since one may later. */
static void keep_off(const struct settings *given, struct settings *settings)
{
    if (given->skills == SKILLS_OFF)
        settings->skills = SKILLS_OFF;
}

const struct option skills_options[] = {
    { "skills", 0, "ACCESS", "The most that Kits may do with your skills: off, readonly (the default) or readwrite",
      .operations = FOR_ALL, .section = SECTION_SKILLS, .apply = choose_access, .check_effect = check_access,
      .reuse = REUSE_MUST_AGREE, .agrees = has_same_access, .keep = keep_off },
    { "skills-dir", 0, "DIR", "Share the skills in this folder, not those in 'kitbox skills'", .operations = FOR_ALL,
      .section = SECTION_SKILLS, .apply = choose_store, .check_effect = check_store, .reuse = REUSE_MUST_AGREE,
      .agrees = has_same_store },
    { 0 },
};

/* The staged sources (SPEC-v3 §10), and whether there is anything beside them. */
#include <fnmatch.h>

#include "base/alloc.h"
#include "base/fs.h"
#include "judge/subject.h"

enum {
    STAGED_KIT_LIMIT = 1024,
};

static bool has_content(const struct view *view)
{
    for (size_t layer = 0; layer < view->count; layer++) {
        const struct inventory *inventory = &view->layers[layer].inventory;
        for (size_t i = 0; i < inventory->count; i++) {
            struct view_hit hit = { &inventory->entries[i], layer };
            if (hit.entry->kind != ENTRY_FOLDER && !path_is_within(view_path(view, hit), SOURCES_ROOT) &&
                view_find(view, view->count, view_path(view, hit)).entry == hit.entry)
                return true;
        }
    }
    return false;
}

/* Nothing says which stem is the Kit's own, so it is the one whose descriptor is the published one. */
static int is_own(const struct subject *subject, const char *path, struct error *err)
{
    AUTO_BUF struct buf text = { 0 };
    AUTO_ERROR struct error ignored = { 0 };
    int r = subject_read(subject, path, 8 * (size_t)KIT_SIZE_LIMIT, &text, err);
    if (r < 0)
        return r == -EFBIG ? 0 : r;

    /* Indented JSON may be over the size limit where its compact form is not. */
    AUTO_JSON json_t *value = json_load_bounded(buf_slice(&text), JSON_REJECT_DUPLICATES, NULL);
    AUTO_FREE char *compact = value ? json_canonical(value) : NULL;
    AUTO_KIT struct kit staged;
    kit_parse(path, compact ? slice_of(compact) : buf_slice(&text), KIT_PUBLISHED, &staged, &ignored);
    return staged.descriptor && subject->kit.descriptor ? means_the_same(staged.descriptor, subject->kit.descriptor)
                                                        : means_the_same(staged.written, subject->kit.written);
}

static void check_recipe(const struct subject *subject, const char *descriptor)
{
    AUTO_FREE char *recipe = xasprintf("%.*sdockerfile", (int)(strlen(descriptor) - strlen("yaml")), descriptor);
    if (subject_has_file(subject, recipe) || subject_is_set(subject))
        return;
    if (*json_get_text(subject->declared, "build") || *json_get_text(subject->declared, "dockerfile"))
        found_error(subject, "SPEC-v3 §10", "the descriptor names a recipe, but %s is missing", recipe);
    else if (has_content(&subject->view))
        found_warning(subject, "SPEC-v3 §10", "it has content, but no %s to say how that was made", recipe);
}

int judge_sources(const struct subject *subject, struct error *err)
{
    if (!subject_is_mixin(subject) && !has_content(&subject->view))
        found_error(subject, "SPEC-v3 §3.5/workload-has-content", "it has no root filesystem, only its sources");

    const char *requirement = subject_is_set(subject) ? "SPEC-v3 §10/merged-set-carries-sources" : "SPEC-v3 §10";
    AUTO_STRV struct strv files = { 0 }, others = { 0 };
    list_shown(&subject->view, SOURCES_ROOT, ENTRY_FILE, &files);
    for (size_t i = files.len; i-- > 0;) {
        const char *path = files.items[i];
        if (fnmatch(SOURCES_ROOT "/*/kit.yaml", path, FNM_PATHNAME) != 0)
            continue;
        if (others.len == STAGED_KIT_LIMIT)
            return error_set(err, -E2BIG, "it passes the limit of %d staged descriptors", STAGED_KIT_LIMIT);
        int r = is_own(subject, path, err);
        if (r > 0)
            check_recipe(subject, path);
        if (r != 0)
            return MIN(r, 0);
        strv_add(&others, path);
    }
    AUTO_FREE char *list = strv_join(&others, ", ");
    if (others.len == 0)
        found_error(subject, requirement, "its descriptor is not staged at " SOURCES_ROOT "/STEM/kit.yaml");
    else
        found_error(subject, requirement, "the descriptor in the annotation is not the one staged at %s", list);
    return 0;
}

/* What a mixin's overlay does to its base (SPEC-v3 §10), and the files that requests name. */
#include "base/alloc.h"
#include "judge/subject.h"
#include "kit/type_name.h"

static void check_home(const struct subject *subject, const char *path, unsigned owner)
{
    struct view_hit hit = view_find(&subject->view, subject->view.count, path);
    const struct inventory_entry *entry = hit.entry ? view_stated_folder(&subject->view, hit) : NULL;
    if (entry && !(entry->flags & ENTRY_IMPLICIT) && entry->uid != owner)
        found_error(subject, "SPEC-v3 §10/overlay-home-ownership",
                    "it gives the workload's %s to uid %u; in a mixin that folder must belong to uid %u", path,
                    entry->uid, owner);
}

static void check_links(const struct subject *subject)
{
    const struct view *view = &subject->view;
    AUTO_STRV struct strv links = { 0 };
    list_shown(view, "", ENTRY_SYMLINK, &links);
    STRV_EACH(link, &links) {
        struct view_hit target;
        int r = view_resolve(view, link, &target);
        if (r < 0 && r != -EISDIR)
            found_warning(subject, "SPEC-v3 §10/overlay-links-resolve", "the link %s leads to %s, %s", link,
                          view_target(view, view_follow_hard_link(view, view_find(view, view->count, link))),
                          r == -ELOOP ? "and from there in a circle" : "which the mixin does not ship");
    }
}

static void check_named_files(const struct subject *subject, const json_t *request)
{
    const char *type = json_get_str(request, "type"), *place = json_get_text(request, "path");
    const json_t *config = json_object_get(request, "config");
    AUTO_FREE char *skill = xasprintf("%s/SKILL.md", json_get_text(config, "path"));
    if (streq(type, SANDBOX_TYPE("agent-skill@1")) && !subject_has_file(subject, skill))
        found_error(subject, "agent-skill@1/content-present", "%s declares a skill, but there is no regular file at %s",
                    place, skill);

    const char *body = streq(type, SANDBOX_TYPE("agent-context@1")) ? json_get_str(config, "contentFile") : NULL;
    if (body && (!after_prefix(body, SOURCES_ROOT "/") || !subject_has_file(subject, body)))
        found_error(subject, "agent-context@1", "the contentFile of %s, %s, is not a file staged below " SOURCES_ROOT,
                    place, body);
}

void judge_files(const struct subject *subject)
{
    if (subject_is_mixin(subject)) {
        check_home(subject, "/home", 0);
        check_home(subject, "/home/agent", AGENT_ID);
        check_links(subject);
    }
    JSON_EACH(request, subject->kit.descriptor ? subject->requests : NULL)
        check_named_files(subject, request);
}

#include "workspace/rules.h"

#include <limits.h>

#include "base/alloc.h"
#include "base/fs.h"

enum {
    MAX_LINKS = 40
};

void rules_add(json_t *rules, const char *path, enum cover_kind kind)
{
    json_object_set_new_nocheck(rules, path, json_integer(MAX(json_get_int(rules, path), (json_int_t)kind)));
}

/* Pins each link in `path`, and appends where it leads to `targets`. */
static void pin_links_in(json_t *rules, const char *path, struct strv *targets)
{
    AUTO_FREE char *prefix = xstrdup(path);
    for (char *slash; (slash = strrchr(prefix, '/'));) {
        char target[PATH_MAX] = "";
        bool is_link = readlink(prefix, target, sizeof target - 1) > 0;
        *slash = '\0';
        if (!is_link)
            continue;
        AUTO_FREE char *parent = realpath(*prefix ? prefix : "/", NULL);
        if (!parent)
            continue;
        AUTO_FREE char *link = path_join(parent, slash + 1);
        rules_add(rules, link, COVER_PINNED);
        strv_add_owned(targets, target[0] == '/' ? xstrdup(target) : path_join(parent, target));
    }
}

char *rules_pin_links(json_t *rules, const char *path)
{
    char *real = realpath(path, NULL);
    if (streq(real, path))
        return real;
    /* The list grows as it is read, since a link's target may lead through more links. */
    AUTO_STRV struct strv paths = { 0 };
    strv_add(&paths, path);
    for (size_t i = 0; i < MIN(paths.len, MAX_LINKS); i++)
        pin_links_in(rules, paths.items[i], &paths);
    if (real)
        return real;

    real = path_resolve(path);
    for (size_t links = 0; links < MAX_LINKS; links++) {
        char target[PATH_MAX] = "";
        if (readlink(real, target, sizeof target - 1) < 0)
            break;
        *strrchr(real, '/') = '\0';
        AUTO_FREE char *next = target[0] == '/' ? xstrdup(target) : xasprintf("%s/%s", real, target);
        text_replace(&real, path_resolve(next));
    }
    return real;
}

void rules_add_through_links(json_t *rules, const char *path, enum cover_kind kind)
{
    if (access(path, F_OK) < 0)
        return;
    AUTO_FREE char *real = rules_pin_links(rules, path);
    rules_add(rules, real, kind);
}

#include "git/destinations.h"

#include <fnmatch.h>

#include "base/alloc.h"
#include "git/config.h"

static bool matches(const char *pattern, const char *name)
{
    return fnmatch(pattern, name, 0) == 0;
}

static bool is_destination(const char *name)
{
    static const char *const patterns[] = {
        "branch.*.remote", "include.path",  "includeif.*.path",    "lfs.pushurl",
        "lfs.url",         "push.default",  "remote.*.lfspushurl", "remote.*.lfsurl",
        "remote.*.mirror", "remote.*.push", "remote.*.pushurl",    "remote.*.url",
    };
    TABLE_EACH(pattern, patterns)
        if (matches(*pattern, name))
            return true;
    return false;
}

json_t *git_destinations_of(const json_t *settings)
{
    json_t *destinations = json_object();
    JSON_EACH_KEY(name, values, settings)
        if (is_destination(name))
            json_object_set_nocheck(destinations, name, values);
    return destinations;
}

static char *url_of_branch(const json_t *settings, const char *name)
{
    return xasprintf("remote.%s.url", git_config_last(settings, name) ?: "");
}

/* A new remote gets no push until a branch follows it. Where there was no remote, no push can have been diverted. */
static bool may_be_new(const json_t *before, const json_t *settings, const char *name)
{
    if (!matches("branch.*.remote", name))
        return matches("remote.*.url", name);
    AUTO_FREE char *url = url_of_branch(settings, name);
    return json_object_size(before) == 0 || json_object_get(before, url) || streq(url, "remote...url");
}

/* Git takes the name of a remote that is gone for a path. */
static bool is_followed(const json_t *settings, const char *url_name)
{
    JSON_EACH_KEY(name, values, settings) {
        AUTO_FREE char *url = matches("branch.*.remote", name) ? url_of_branch(settings, name) : NULL;
        if (streq(url, url_name))
            return true;
    }
    return false;
}

static bool is_missed(const json_t *settings, const char *name)
{
    if (!matches("remote.*.pushurl", name))
        return is_followed(settings, name);
    AUTO_FREE char *url = xasprintf("%.*s.url", (int)(strrchr(name, '.') - name), name);
    return json_object_get(settings, url) != NULL;
}

json_t *git_destinations_to_restore(const json_t *before, const json_t *settings)
{
    json_t *changes = json_object();
    JSON_EACH_KEY(name, values, settings)
        if (is_destination(name) && !json_object_get(before, name) && !may_be_new(before, settings, name))
            json_object_set_new_nocheck(changes, name, json_array());
    JSON_EACH_KEY(name, values, before) {
        const json_t *now = json_object_get(settings, name);
        if (now ? !json_equal(now, values) : is_missed(settings, name))
            json_object_set_nocheck(changes, name, values);
    }
    return changes;
}

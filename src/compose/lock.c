#include "compose/lock.h"

#include "base/alloc.h"
#include "base/digest.h"
#include "base/text.h"
#include "compose/gate.h"

enum {
    LOCK_FORMAT = 1,
};

#define REMEDY "review the change, and run `kitbox kit lock` again"

char *lock_render(const json_t *plan)
{
    AUTO_JSON json_t *kits = json_array();
    JSON_EACH(kit, json_object_get(plan, "kits")) {
        AUTO_JSON json_t *args = NULL;
        AUTO_FREE char *sorted = json_canonical(json_object_get(kit, "givenArgs"));
        args = json_loads(sorted, 0, NULL);
        json_array_append_new(kits, json_pack("{sO sO sO sO}", "ref", json_object_get(kit, "ref"), "digest",
                                              json_object_get(kit, "digest"), "args", args, "surface",
                                              json_object_get(kit, "surface")));
    }
    AUTO_JSON json_t *lock =
        json_pack("{si sO sO}", "lockVersion", LOCK_FORMAT, "kits", kits, "surface", json_object_get(plan, "surface"));
    AUTO_FREE char *text = json_dumps(lock, JSON_INDENT(2));
    return xasprintf("%s\n", text);
}

static bool is_surface(const json_t *surface)
{
    JSON_EACH(line, surface)
        if (!json_is_string(line))
            return false;
    return json_is_array(surface);
}

int lock_parse(struct slice text, json_t **ret, struct error *err)
{
    json_error_t problem;
    text = slice_skip_bom(text);
    if (!text_is_utf8(text))
        return error_set(err, -EINVAL,
                         "it is not UTF-8 (did a shell redirect it?); write it with `kitbox kit lock -o`");
    AUTO_JSON json_t *lock = json_load_bounded(text, JSON_REJECT_DUPLICATES, &problem);
    if (!lock)
        return error_set(err, -EINVAL, "line %d: not a lock file: %s", problem.line, problem.text);
    if (json_get_int(lock, "lockVersion") > LOCK_FORMAT)
        return error_set(err, -EPROTO, "this lock file is from a newer kitbox; upgrade kitbox");

    bool sound = json_get_int(lock, "lockVersion") == LOCK_FORMAT && json_object_size(lock) == 3 &&
                 json_array_size(json_object_get(lock, "kits")) > 0 && is_surface(json_object_get(lock, "surface"));
    JSON_EACH(kit, json_object_get(lock, "kits"))
        sound = sound && json_object_size(kit) == 4 && json_get_str(kit, "ref") &&
                digest_hex(json_get_text(kit, "digest")) && json_is_object(json_object_get(kit, "args")) &&
                is_surface(json_object_get(kit, "surface"));
    if (!sound)
        return error_set(err, -EINVAL, "not a lock file; `kitbox kit lock` writes one");
    *ret = take_ptr(&lock);
    return 0;
}

static const json_t *find_by(const json_t *kits, const char *key, const char *value)
{
    JSON_EACH(kit, kits)
        if (streq(json_get_str(kit, key), value))
            return kit;
    return NULL;
}

const json_t *lock_find(const json_t *lock, const char *ref, const char *digest)
{
    const json_t *kits = json_object_get(lock, "kits");
    return find_by(kits, "ref", ref) ?: find_by(kits, "digest", digest);
}

static int check_surface(const char *who, const json_t *locked, const json_t *actual, struct error *err)
{
    AUTO_JSON json_t *changes =
        gate_compare(json_object_get(locked, "surface"), json_object_get(actual, "surface"), false);
    if (!gate_widens(changes))
        return 0;
    AUTO_FREE char *shown = gate_render(changes, "", NULL, false);
    return error_refuse(err, "%s would get more than the lock file grants:\n%s" REMEDY, who, shown);
}

int lock_check_digest(const json_t *lock, const char *ref, const char *digest, struct error *err)
{
    const json_t *locked = lock_find(lock, ref, digest);
    if (!locked)
        return error_refuse(err, "%s is not in the lock file; " REMEDY, ref);
    if (!streq(json_get_str(locked, "digest"), digest))
        return error_refuse(err, "%s has the digest %s, but the lock file pins %s; " REMEDY, ref, digest,
                            json_get_text(locked, "digest"));
    return 0;
}

int lock_check(const json_t *lock, const json_t *plan, struct error *err)
{
    const json_t *kits = json_object_get(plan, "kits");
    JSON_EACH(kit, kits) {
        const char *ref = json_get_text(kit, "ref"), *digest = json_get_text(kit, "digest");
        int r = lock_check_digest(lock, ref, digest, err) ?: check_surface(ref, lock_find(lock, ref, digest), kit, err);
        if (r < 0)
            return r;
    }
    JSON_EACH(locked, json_object_get(lock, "kits"))
        if (!find_by(kits, "digest", json_get_str(locked, "digest")))
            return error_refuse(err, "the lock file also has %s; add it with --kit", json_get_text(locked, "ref"));
    return check_surface("the sandbox", lock, plan, err);
}

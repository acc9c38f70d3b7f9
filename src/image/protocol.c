#include "image/protocol.h"

static json_t *side_to_json(const struct idmap_side *side)
{
    return json_pack("{s:I, s:I, s:I}", "user", (json_int_t)side->user, "own", (json_int_t)side->own, "base",
                     (json_int_t)side->base);
}

static struct idmap_side side_from_json(const json_t *json)
{
    return (struct idmap_side){
        .user = (uint32_t)json_get_int(json, "user"),
        .own = (uint32_t)json_get_int(json, "own"),
        .base = (uint32_t)json_get_int(json, "base"),
    };
}

json_t *idmap_to_json(const struct idmap *map)
{
    return json_pack("{s:i, s:o, s:o}", "kind", (int)map->kind, "uid", side_to_json(&map->uid), "gid",
                     side_to_json(&map->gid));
}

void idmap_from_json(const json_t *json, struct idmap *ret)
{
    *ret = (struct idmap){
        .kind = (enum idmap_kind)json_get_int(json, "kind"),
        .uid = side_from_json(json_object_get(json, "uid")),
        .gid = side_from_json(json_object_get(json, "gid")),
    };
}

#include "image/protocol.h"

#include "base/message.h"
#include "base/process.h"

int image_ask_helper(const json_t *request, int stream, json_t **ret, struct error *err)
{
    pid_t pid;
    AUTO_CLOSE int channel = spawn_helper(IMAGE_HELPER, STDERR_FILENO, false, &pid, err);
    if (channel < 0)
        return channel;
    int r = message_send(channel, request, &(struct message_fds){ { stream }, stream >= 0 });
    r = r < 0 ? error_code(err, r, "cannot reach " IMAGE_HELPER)
              : message_receive_reply(channel, IMAGE_HELPER, ret, NULL, err);
    close_fd(&channel);
    spawn_wait(pid);
    return r;
}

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

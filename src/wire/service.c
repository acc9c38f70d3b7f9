#include "wire/service.h"

static bool holds(struct slice text, char c)
{
    return text.len > 0 && memchr(text.data, c, text.len);
}

bool service_request_parse(struct slice packet, struct service_request *ret)
{
    uint32_t kind, index;
    if (!slice_take_uint(&packet, 1, &kind) || !slice_take_uint(&packet, 1, &index))
        return false;
    if (kind < SERVICE_CONNECT || kind > SERVICE_CONFIRM)
        return false;
    if (packet.len > SERVICE_TEXT_LIMIT || holds(packet, '\0'))
        return false;
    if (kind == SERVICE_RECORD && holds(packet, '\n'))
        return false;
    *ret = (struct service_request){ (enum service_request_kind)kind, index, packet };
    return true;
}

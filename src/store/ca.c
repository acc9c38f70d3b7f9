#include "store/ca.h"

#include "base/alloc.h"
#include "base/fs.h"
#include "base/secrecy.h"
#include "store/paths.h"

enum {
    CA_FORMAT = 1,
    CA_MAX_BYTES = 64 << 10,
};

static bool is_ca(const json_t *ca)
{
    return json_get_str(ca, "ca_key") && json_get_str(ca, "ca_certificate");
}

static json_t *read_ca_file(int dir)
{
    AUTO_BUF struct buf text = { .secret = true };
    if (read_file_at(dir, CA_FILE, CA_MAX_BYTES, &text) < 0)
        return NULL;
    return json_loads(buf_str(&text), 0, NULL);
}

json_t *ca_load(int dir)
{
    AUTO_JSON json_t *ca = read_ca_file(dir);
    if (json_get_int(ca, "format") != CA_FORMAT || !is_ca(ca))
        return NULL;
    return take_ptr(&ca);
}

int ca_store(int dir, const json_t *reply, json_t **ret, struct error *err)
{
    AUTO_JSON json_t *present = read_ca_file(dir);
    if (json_get_int(present, "format") > CA_FORMAT)
        return error_set(err, -EPROTO, "the sandbox's CA was stored by a newer kitbox; upgrade kitbox");
    if (!is_ca(reply))
        return error_set(err, -EBADMSG, "the proxy made no CA");
    AUTO_JSON json_t *ca = json_pack("{s:i, s:s, s:s}", "format", CA_FORMAT, "ca_key", json_get_str(reply, "ca_key"),
                                     "ca_certificate", json_get_str(reply, "ca_certificate"));
    AUTO_SECRET char *text = json_canonical(ca);
    int r = replace_file_at(dir, CA_FILE, slice_of(text), 0600, false);
    if (r < 0)
        return error_code(err, r, "cannot store the sandbox's CA");
    *ret = take_ptr(&ca);
    return 0;
}

int ca_read_certificate(int dir, struct buf *pem, struct error *err)
{
    AUTO_JSON json_t *ca = ca_load(dir);
    if (!ca)
        return error_set(err, -ENOENT, "the sandbox has no CA yet; start it first");
    buf_add_str(pem, json_get_str(ca, "ca_certificate"));
    return 0;
}

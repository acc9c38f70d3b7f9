#include "credential/mask_secrets.h"

#include "base/alloc.h"
#include "base/base64.h"

struct mask_value {
    struct mask_value *next;
    char *owner;
    char *text;
};

static void remove_value(struct mask_value **link)
{
    struct mask_value *value = *link;
    *link = value->next;
    free(value->owner);
    free_secret(&value->text);
    free(value);
}

void mask_secrets_free(struct mask_secrets *secrets)
{
    while (secrets->values)
        remove_value(&secrets->values);
    masker_free(secrets->masker);
    free(secrets->hosts);
    *secrets = (struct mask_secrets){ 0 };
}

void mask_secrets_add(struct mask_secrets *secrets, const char *owner, const char *text)
{
    if (!text)
        return;
    bool is_known = false;
    size_t others = 0;
    for (struct mask_value **link = &secrets->values; *link;) {
        bool same_owner = streq((*link)->owner, owner);
        bool same = same_owner && streq((*link)->text, text);
        is_known |= same;
        if (same_owner && !same)
            others++;
        if (same || (same_owner && others >= MASK_VALUES_KEPT))
            remove_value(link);
        else
            link = &(*link)->next;
    }
    struct mask_value *value = xmalloc(sizeof *value);
    *value = (struct mask_value){ secrets->values, xstrdup(owner), xstrdup(text) };
    secrets->values = value;
    if (!is_known)
        masker_free(take_ptr(&secrets->masker));
}

void mask_secrets_add_host(struct mask_secrets *secrets, const struct host_pattern *host)
{
    for (size_t i = 0; i < secrets->host_count; i++) {
        const struct host_pattern *known = &secrets->hosts[i];
        if (known->kind == host->kind && known->port == host->port && known->bits == host->bits &&
            streq(known->host.name, host->host.name))
            return;
    }
    secrets->hosts = xreallocarray(secrets->hosts, secrets->host_count + 1, sizeof *host);
    secrets->hosts[secrets->host_count++] = *host;
}

/*
 * Adds the base64 of `text` as it is written `offset` bytes into a group of three. A digit at either end that has bits
 * of a neighbour is left out. If `text` is the end of what is encoded, its last digit has no such bits.
 */
static void add_base64(struct masker *masker, const char *text, size_t offset, bool at_end)
{
    static const char *const padding[] = { "", " ", "  " };
    AUTO_SECRET char *shifted = JOIN_SECRET(padding[offset], text);
    AUTO_SECRET char *digits = base64_encode(slice_of(shifted));
    size_t first = howmany(offset * 8, 6), bits = strlen(shifted) * 8;
    size_t end = at_end ? howmany(bits, 6) : bits / 6;
    if (end >= first + MASK_SHORTEST)
        masker_add(masker, (struct slice){ digits + first, end - first });
}

static void add_hexadecimal(struct masker *masker, const char *text)
{
    static const char digits[] = "0123456789abcdef";
    AUTO_BUF struct buf encoded = { .secret = true };
    for (const unsigned char *c = (const unsigned char *)text; *c; c++) {
        buf_add_char(&encoded, digits[*c / 16]);
        buf_add_char(&encoded, digits[*c % 16]);
    }
    masker_add(masker, buf_slice(&encoded));
}

static void add_forms(struct masker *masker, const char *text)
{
    masker_add(masker, slice_of(text));
    if (strlen(text) < MASK_SHORTEST)
        return;
    add_hexadecimal(masker, text);

    /* In Basic authentication the neighbours are known, so there the digits at both ends are masked too. */
    AUTO_SECRET char *as_password = JOIN_SECRET(":", text);
    AUTO_SECRET char *as_user = JOIN_SECRET(text, ":");
    add_base64(masker, as_user, 0, false);
    for (size_t offset = 0; offset < 3; offset++) {
        add_base64(masker, text, offset, false);
        add_base64(masker, as_password, offset, true);
    }

    /* A form writes a space as "+". */
    if (strchr(text, ' ')) {
        AUTO_SECRET char *in_form = xstrdup(text);
        for (char *space = in_form; (space = strchr(space, ' '));)
            *space = '+';
        masker_add(masker, slice_of(in_form));
    }
}

const struct masker *mask_secrets_masker(struct mask_secrets *secrets)
{
    if (!secrets->masker) {
        secrets->masker = masker_new();
        for (const struct mask_value *value = secrets->values; value; value = value->next)
            add_forms(secrets->masker, value->text);
    }
    return secrets->masker;
}

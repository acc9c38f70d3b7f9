#include "terminal/detach_keys.h"

#include <ctype.h>

enum {
    OTHER_KEY = -1,
    NO_KEY = -2, /* a key's release, a modifier alone, or a terminal's report */

    /* From kitty's keyboard protocol, which shares the modifiers with xterm's modifyOtherKeys. */
    MODIFIER_CONTROL = 4,
    MODIFIER_LOCKS = 64 | 128,
    EVENT_RELEASE = 3,
    FIRST_MODIFIER_KEY = 57441,
    LAST_MODIFIER_KEY = 57454,
    MODIFY_OTHER_KEYS = 27,
};

static int parse_key(struct slice name)
{
    if (name.len == 1 && name.data[0] > ' ' && name.data[0] <= '~')
        return name.data[0];
    if (name.len != strlen("ctrl-x") || strncasecmp(name.data, "ctrl-", name.len - 1) != 0)
        return OTHER_KEY;
    int last = toupper((unsigned char)name.data[name.len - 1]);
    return last >= '@' && last <= '_' ? last - '@' : OTHER_KEY;
}

int detach_keys_parse(const char *text, struct detach_keys *ret, struct error *err)
{
    struct detach_keys keys = { 0 };
    bool is_valid = *text != '\0' && text[strlen(text) - 1] != ',';
    for (struct slice rest = slice_of(streq(text, "none") ? "" : text), name;
         is_valid && slice_take_field(&rest, ',', &name);) {
        int key = parse_key(name);
        is_valid = key >= 0 && keys.count < MAX_DETACH_KEYS;
        if (is_valid)
            keys.keys[keys.count++] = (uint8_t)key;
    }
    if (!is_valid)
        return error_set(err, -EINVAL,
                         "--detach-keys takes up to %d keys, as in ctrl-p,ctrl-q or ctrl-a,d, or 'none'; not '%s'",
                         MAX_DETACH_KEYS, text);
    *ret = keys;
    return 0;
}

void detach_keys_free(struct detach_keys *keys)
{
    buf_free(&keys->held);
}

/* Takes "NUMBER:NUMBER;". A part that is left out stays as it is. */
static void take_parameter(struct slice *parameters, uint64_t *first, uint64_t *second)
{
    struct slice parameter, part;
    if (!slice_take_field(parameters, ';', &parameter))
        return;
    if (slice_take_field(&parameter, ':', &part))
        slice_to_uint(part, UINT32_MAX, first);
    if (slice_take_field(&parameter, ':', &part))
        slice_to_uint(part, UINT32_MAX, second);
}

/* A program such as Claude Code has the terminal send Ctrl-P as CSI 112;5u, or as CSI 27;5;112~. */
static int decode_sequence(struct slice parameters, char final)
{
    if (strchr("IORcnty", final) || (parameters.len > 0 && parameters.data[0] == '?'))
        return NO_KEY;
    uint64_t code = 0, modifiers = 1, event = 1, unused = 0;
    take_parameter(&parameters, &code, &unused);
    take_parameter(&parameters, &modifiers, &event);
    if (final == '~' && code == MODIFY_OTHER_KEYS)
        take_parameter(&parameters, &code, &unused);
    else if (final != 'u')
        return OTHER_KEY;
    if (event == EVENT_RELEASE || (code >= FIRST_MODIFIER_KEY && code <= LAST_MODIFIER_KEY))
        return NO_KEY;
    modifiers = (modifiers - 1) & ~(uint64_t)MODIFIER_LOCKS;
    if (code > '~' || (modifiers != 0 && modifiers != MODIFIER_CONTROL))
        return OTHER_KEY;
    return (int)(modifiers == 0 ? code : code & 0x1f);
}

/* A terminal writes a key's sequence at once, so one that is cut short is taken as single bytes. */
static int take_key(struct slice *typed, struct slice *ret_bytes)
{
    struct slice rest = *typed;
    if (slice_take_prefix(&rest, "\033[")) {
        size_t len = 0;
        while (len < rest.len && rest.data[len] >= ' ' && rest.data[len] <= '?')
            len++;
        if (len < rest.len && rest.data[len] >= '@' && rest.data[len] <= '~') {
            slice_take(typed, strlen("\033[") + len + 1, ret_bytes);
            return decode_sequence((struct slice){ rest.data, len }, rest.data[len]);
        }
    }
    slice_take(typed, 1, ret_bytes);
    return (uint8_t)ret_bytes->data[0];
}

void detach_keys_release(struct detach_keys *keys, struct buf *out)
{
    buf_add(out, buf_str(&keys->held), keys->held.len);
    buf_consume(&keys->held, keys->held.len);
}

bool detach_keys_feed(struct detach_keys *keys, struct slice typed, struct buf *out)
{
    for (struct slice bytes = slice_of(""); typed.len > 0;) {
        int key = take_key(&typed, &bytes);
        if (key != NO_KEY && key != keys->keys[keys->matched]) {
            detach_keys_release(keys, out);
            keys->matched = 0;
        }
        bool matches = keys->count > 0 && key == keys->keys[keys->matched];
        buf_add(matches || keys->held.len > 0 ? &keys->held : out, bytes.data, bytes.len);
        if (matches && ++keys->matched == keys->count) {
            keys->matched = 0;
            return true;
        }
    }
    return false;
}

bool typed_has_key(struct slice typed, uint8_t key)
{
    for (struct slice bytes = slice_of(""); typed.len > 0;)
        if (take_key(&typed, &bytes) == key)
            return true;
    return false;
}

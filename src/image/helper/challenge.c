#include "image/helper/challenge.h"

#include "base/buf.h"

void challenge_free(struct challenge *challenge)
{
    free(challenge->realm);
    free(challenge->service);
    *challenge = (struct challenge){ 0 };
}

/* A token or a quoted string. */
static char *take_value(const char **text)
{
    struct buf value = { 0 };
    const char *at = *text;
    if (*at == '"') {
        for (at++; *at && *at != '"'; at++) {
            at += *at == '\\' && at[1];
            buf_add_char(&value, *at);
        }
        at += *at == '"';
    } else {
        buf_add(&value, at, strcspn(at, ", \t"));
        at += value.len;
    }
    *text = at;
    return buf_take(&value);
}

static void parse_header(const char *text, struct challenge *best)
{
    bool in_best = false;
    while (*(text += strspn(text, ", \t"))) {
        struct slice word = { text, strcspn(text, "=, \t") };
        text += word.len + strspn(text + word.len, " \t");
        if (*text != '=') {
            enum challenge_scheme scheme = slice_is_nocase(word, "bearer")  ? CHALLENGE_BEARER
                                           : slice_is_nocase(word, "basic") ? CHALLENGE_BASIC
                                                                            : CHALLENGE_NONE;
            in_best = scheme > best->scheme;
            if (in_best) {
                challenge_free(best);
                best->scheme = scheme;
            }
            continue;
        }
        text += 1 + strspn(text + 1, " \t");
        AUTO_FREE char *value = take_value(&text);
        char **field = slice_is_nocase(word, "realm")     ? &best->realm
                       : slice_is_nocase(word, "service") ? &best->service
                                                          : NULL;
        if (in_best && field && !*field)
            *field = take_ptr(&value);
    }
}

void challenge_choose(const struct strv *headers, struct challenge *ret)
{
    *ret = (struct challenge){ 0 };
    STRV_EACH(header, headers)
        parse_header(header, ret);
}

#include "caps/ssh_agent/helper/host_lines.h"

#include <ctype.h>
#include <openssl/hmac.h>

#include "base/base64.h"
#include "caps/ssh_agent/request.h"

enum {
    SALT_BYTES = 20,
};

static struct slice take_column(struct slice *line)
{
    *line = slice_trim(*line);
    size_t len = 0;
    while (len < line->len && line->data[len] != ' ' && line->data[len] != '\t')
        len++;
    struct slice column = { "", 0 };
    slice_take(line, len, &column);
    return column;
}

/* "*" stands for any text and "?" for any character. Unlike in fnmatch(), "[" is only itself, as in "[host]:2222". */
static bool matches_pattern(struct slice pattern, const char *host)
{
    size_t at = 0, after_star = 0;
    const char *starred = NULL; /* the end of what the last star has taken */
    while (*host) {
        int wanted = at < pattern.len ? tolower((unsigned char)pattern.data[at]) : '\0';
        if (wanted == '*') {
            after_star = ++at;
            starred = host;
        } else if (wanted == '?' || wanted == tolower((unsigned char)*host)) {
            at++;
            host++;
        } else if (starred) {
            at = after_star;
            host = ++starred;
        } else {
            return false;
        }
    }
    while (at < pattern.len && pattern.data[at] == '*')
        at++;
    return at == pattern.len;
}

static bool matches_patterns(struct slice patterns, const char *host)
{
    bool matches = false;
    for (struct slice pattern; slice_take_field(&patterns, ',', &pattern);) {
        bool negated = slice_take_prefix(&pattern, "!");
        if (!matches_pattern(pattern, host))
            continue;
        if (negated)
            return false;
        matches = true;
    }
    return matches;
}

/* "SALT|HASH", both in base 64. The hash is the HMAC-SHA1 of the name, with the salt as its key. */
static int match_hash(struct slice hashed, const char *host)
{
    AUTO_BUF struct buf salt = { 0 }, hash = { 0 };
    struct slice encoded_salt;
    if (!slice_take_field(&hashed, '|', &encoded_salt) || !base64_decode(encoded_salt, &salt) ||
        salt.len != SALT_BYTES || !base64_decode(hashed, &hash))
        return 0;
    unsigned char ours[EVP_MAX_MD_SIZE];
    unsigned len = 0;
    if (!HMAC(EVP_sha1(), salt.data, SALT_BYTES, (const unsigned char *)host, strlen(host), ours, &len))
        return -EIO;
    return slice_equal(buf_slice(&hash), (struct slice){ (const char *)ours, len });
}

/* Returns 1 if the column names the host, 0 if not, and a negative errno if that cannot be told. */
static int match_hosts(struct slice hosts, const char *host)
{
    if (slice_take_prefix(&hosts, "|1|"))
        return match_hash(hosts, host);
    return matches_patterns(hosts, host);
}

static enum host_key_status search_line(struct slice line, const char *host, struct slice key, const char *encoded_key)
{
    struct slice hosts = take_column(&line), marker = { "", 0 };
    if (hosts.len == 0 || hosts.data[0] == '#')
        return HOST_KEY_UNKNOWN;
    if (hosts.data[0] == '@') {
        marker = hosts;
        hosts = take_column(&line);
    }
    struct slice type = take_column(&line), key_type;
    if (!slice_is(take_column(&line), encoded_key))
        return HOST_KEY_UNKNOWN;
    int match = match_hosts(hosts, host);
    if (slice_is(marker, "@revoked"))
        return match != 0 ? HOST_KEY_REVOKED : HOST_KEY_UNKNOWN;
    /* ssh itself would not trust a line whose type is not its key's. */
    bool is_sound = ssh_take_string(&key, &key_type) && slice_equal(key_type, type);
    return match > 0 && marker.len == 0 && is_sound ? HOST_KEY_KNOWN : HOST_KEY_UNKNOWN;
}

enum host_key_status host_lines_search(struct slice text, const char *host, struct slice key)
{
    AUTO_FREE char *encoded_key = base64_encode(key);
    enum host_key_status status = HOST_KEY_UNKNOWN;
    for (struct slice line; status != HOST_KEY_REVOKED && slice_take_field(&text, '\n', &line);) {
        enum host_key_status found = search_line(line, host, key, encoded_key);
        if (found != HOST_KEY_UNKNOWN)
            status = found;
    }
    return status;
}

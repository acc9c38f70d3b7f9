#include "caps/ssh_agent/helper/known_hosts.h"

#include "base/base64.h"
#include "base/process.h"

enum {
    OUTPUT_LIMIT = 1 << 20,
    PATIENCE_MS = 10000,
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

/* ssh-keygen matches the name, hashed or by pattern, and prints "[@MARKER] HOSTS TYPE KEY" for each hit. */
bool known_hosts_vouch(const json_t *files, const char *host, struct slice key)
{
    AUTO_FREE char *encoded = base64_encode(key);
    bool known = false;
    JSON_EACH(file, files) {
        const char *path = json_string_value(file) ?: "";
        if (access(path, F_OK) < 0)
            continue;
        AUTO_BUF struct buf output = { 0 }, errors = { 0 };
        AUTO_ERROR struct error err = { 0 };
        struct capture capture = {
            .output = &output, .errors = &errors, .limit = OUTPUT_LIMIT, .timeout_ms = PATIENCE_MS
        };
        int status = spawn_capture((const char *const[]){ "ssh-keygen", "-F", host, "-f", path, NULL }, &capture, &err);
        /* A file that cannot be read might revoke the key. */
        if (status != 0 && status != 1) {
            notice("cannot search %s: %s", path, err.message ?: buf_str(&errors));
            return false;
        }
        struct slice lines = buf_slice(&output);
        for (struct slice line; slice_take_field(&lines, '\n', &line);) {
            struct slice first = take_column(&line);
            bool marked = first.len > 0 && first.data[0] == '@';
            if (marked)
                take_column(&line);
            take_column(&line);
            if (first.len == 0 || first.data[0] == '#' || !slice_is(take_column(&line), encoded))
                continue;
            if (slice_is(first, "@revoked"))
                return false;
            known |= !marked;
        }
    }
    return known;
}

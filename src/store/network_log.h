/*
 * A sandbox's network log: two files in its folder, with one JSON object a line.
 *
 *   {"format": 1, "time": ms since 1970, "decision": "allow"|"deny", "host", "port", "count", "phase",
 *    "method"?, "path"?, "rule"?, "kit"?, "reason"?, "remedy"?}
 *   {"format": 1, "time", "dropped": how many entries came too fast to be kept}
 */
#pragma once

#include "base/buf.h"
#include "base/json.h"
#include "store/paths.h"

enum {
    NETWORK_LOG_FORMAT = 1,
    NETWORK_LOG_FILE_BYTES = 4 << 20,
    NETWORK_LOG_TEXT_BYTES = 1024, /* a longer path, or any other text, is cut here */
};

int64_t network_log_now(void);

/* The supervisor's side. A log that cannot be written costs entries, which count as dropped, and no more. */
struct network_log;

/* `dir` outlives the log. */
struct network_log *network_log_open(int dir);
/* Takes a "log" or "dropped" event of the proxy, which may be hostile. False when entries were lost. */
bool network_log_add(struct network_log *log, const json_t *event, const char *phase);
/* Writes down how many entries were lost since the last call, if any. */
void network_log_note_drops(struct network_log *log);
void network_log_close(struct network_log *log);

struct network_log_reader {
    int dir;
    int64_t since; /* earlier entries are skipped */
    int file;
    struct buf unread;
};

/* Takes over `dir`. */
#define NETWORK_LOG_READER(dir_fd) ((struct network_log_reader){ .dir = (dir_fd), .file = -1 })
void network_log_reader_free(struct network_log_reader *reader);
#define AUTO_LOG_READER CLEANUP(network_log_reader_free)

typedef void network_log_visitor(json_t *entry, void *context);

/*
 * Visits the entries that this reader has not seen yet, oldest first. That of a connection which carried nothing gains
 * "unused": format 1 stores that as one fixed value of "reason".
 */
int network_log_read(struct network_log_reader *reader, network_log_visitor *visit, void *context, struct error *err);
/* Whether the oldest entries may have been discarded to keep the log within its size. */
bool network_log_has_wrapped(const struct network_log_reader *reader);

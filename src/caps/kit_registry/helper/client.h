/* One blocking HTTP/1.1 connection of the Kit registry. */
#pragma once

#include "base/buf.h"
#include "http/http1.h"

enum {
    HTTP_CREATED = 201,
    HTTP_ACCEPTED = 202,
    HTTP_NOT_FOUND = 404,
    HTTP_BAD_METHOD = 405,
    HTTP_BAD_RANGE = 416,
    HTTP_FAILED = 500,
};

struct client {
    int fd;
    struct queue in;
    struct http1_reader reader;
    struct http_head head; /* of the current request */
    struct buf headers;    /* whole lines, for its answer */
};

/* Calls `answer` for each request, until the client leaves or a call returns a negative errno. */
void client_serve(int fd, int (*answer)(struct client *client));

/* Each takes the request's body. The second returns -EFBIG past `limit`. */
int client_save_body(struct client *client, int file);
int client_read_body(struct client *client, size_t limit, struct buf *out);

int client_reply(struct client *client, unsigned status, struct slice body);
int client_reply_file(struct client *client, int file);
/* In the distribution specification's form. `message` must be UTF-8. */
int client_reply_error(struct client *client, unsigned status, const char *code, const char *message);
/* For what went wrong on our side, with a negative errno. */
int client_reply_failure(struct client *client, int code);

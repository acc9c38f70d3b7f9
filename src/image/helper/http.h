/* HTTP for registries, over libcurl: redirects that keep credentials at home, retries and resumption. */
#pragma once

#include "base/buf.h"
#include "base/error.h"
#include "base/strv.h"

struct http {
    void *handle;         /* made at first use, and keeps connections open */
    bool allow_plaintext; /* and then only to loopback */
};

/* Closes the connections, as a process must before it forks. The client stays usable. */
void http_close(struct http *http);

struct http_sink {
    int (*write)(void *context, struct slice bytes, struct error *err);
    void *context;
};

/* The body of a request: a whole file. */
struct http_upload {
    int fd;
    uint64_t size;
    const char *type;
};

struct http_request {
    const char *method; /* HEAD or POST; otherwise null, and it is a GET, or with `upload` a PUT */
    const struct http_upload *upload;
    const char *url;
    const char *accept;
    const char *authorization; /* sent only to the scheme, host and port of `url` */
    const char *form;          /* makes it a POST, which likewise goes nowhere else */
    bool once;                 /* no retries */
    /* A good answer's body goes to the sink, each byte once. Without one, up to `limit` bytes are kept. */
    const struct http_sink *sink;
    size_t limit;
};

struct http_response {
    long status;
    bool elsewhere;         /* it came from another origin, after a redirect */
    struct strv challenges; /* WWW-Authenticate */
    char *digest;           /* Docker-Content-Digest */
    char *location;         /* absolute */
    struct buf body;
    uint64_t delivered; /* to the sink; a response that is used again resumes there */
};

void http_response_free(struct http_response *response);
#define AUTO_RESPONSE CLEANUP(http_response_free)

/* Any status is a success here. -EAGAIN means that the connection broke on every try. */
int http_fetch(struct http *http, const struct http_request *request, struct http_response *response,
               struct error *err);

static inline bool http_is_ok(const struct http_response *response)
{
    return response->status == 200 || response->status == 206;
}

/* Whether two URLs have the same scheme, host and port. */
bool http_same_origin(const struct http *http, const char *a, const char *b);

/* Appends NAME=VALUE, escaped, to a query or form. */
void http_add_field(struct buf *fields, const char *name, const char *value);

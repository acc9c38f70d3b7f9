/* An HTTP message head, whichever version carried it. No I/O. */
#pragma once

#include "base/slice.h"

enum http_status {
    HTTP_CONTINUE = 100,
    HTTP_SWITCHING = 101,
    HTTP_OK = 200,
    HTTP_NO_CONTENT = 204,
    HTTP_REDIRECTION = 300,
    HTTP_NOT_MODIFIED = 304,
    HTTP_BAD_REQUEST = 400,
    HTTP_FORBIDDEN = 403,
    HTTP_TOO_LARGE = 413,
    HTTP_HEAD_TOO_LARGE = 431,
    HTTP_BAD_GATEWAY = 502,
    HTTP_UNAVAILABLE = 503,
};

struct http_field {
    struct slice name;
    struct slice value;
};

/* Headers or trailers, in the order and letter case in which they came. It starts zeroed. */
struct http_fields {
    struct http_field *items;
    size_t count;
    size_t capacity;
    struct http_block *blocks; /* the memory behind the slices */
};

#define FIELDS_EACH(field, fields)                                                                                     \
    for (struct http_field *field = (fields)->items; field && field < (fields)->items + (fields)->count; field++)

void http_fields_free(struct http_fields *fields);
/* A copy that lives as long as `fields`. */
struct slice http_fields_keep(struct http_fields *fields, struct slice text);
/* Does not copy: both must be static or kept. */
void http_fields_add(struct http_fields *fields, struct slice name, struct slice value);
/* The first of that name. Its `data` is null when there is none. */
struct slice http_fields_get(const struct http_fields *fields, const char *name);
void http_fields_remove(struct http_fields *fields, struct slice name);

/*
 * What concerns one hop only (RFC 9110 section 7.6.1) is not in `fields`: the members below say what it
 * meant, and each side writes its own framing from them.
 */
struct http_head {
    struct slice method;
    struct slice scheme;    /* of an absolute target; else empty */
    struct slice authority; /* empty if the client named none */
    struct slice path;      /* with the query, byte for byte */
    bool is_for_proxy;      /* set before it is read: the target is where to connect, and Host may name a site there */
    struct slice site;      /* then Host, if it differs from `authority` */
    unsigned status;
    struct slice reason;

    struct http_fields fields;
    bool has_length; /* also on the response to HEAD */
    uint64_t length;
    bool has_body;
    bool chunked;
    bool last; /* the sender closes the connection afterwards */
    bool http10;
    bool accepts_trailers;
    struct slice upgrade;
};

void http_head_free(struct http_head *head);
/* Moves the hop-by-hop fields into the members. Null, or why the message is ambiguous. */
const char *http_head_take_hop_fields(struct http_head *head);
/* Drops trailers that could change how a message is framed, routed or authorized. */
void http_trailers_drop_unsafe(struct http_fields *trailers);

bool http_is_token(struct slice text);
bool http_is_field_value(struct slice text);
/* Not empty, and free of spaces and control characters. */
bool http_is_target(struct slice text);
bool http_is_idempotent(struct slice method);
/* Whether a response may have content, whatever its headers say (RFC 9112 section 6.3). */
bool http_response_has_body(struct slice method, unsigned status);

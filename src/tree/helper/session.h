/* The one request (tree/protocol.h) that a helper serves, with the store locked. */
#pragma once

#include "tree/changes.h"

struct session {
    const json_t *request;
    json_t *result;
    json_t *records;
    int store, objects, lock;
    int folder, view, layer, text;      /* -1 where the request has none */
    const char *view_name;              /* null without a view */
    struct strv paths, own_state, held; /* sorted */
};

struct operation_row {
    const char *name;
    int (*run)(struct session *session, struct error *err);
    bool writes; /* to the folder, or to the view if there is one; never in a dry run */
    bool writes_host_from_view;
};

/* A helper's main(), for the rows up to one without a name. */
__attribute__((noreturn)) void session_serve(const struct operation_row *rows);

static inline bool session_is_dry(const struct session *session)
{
    return json_get_bool(session->request, "dryRun");
}

/* What the operation is about: the view if there is one, and else the host's folder. */
static inline int session_subject(const struct session *session)
{
    return session->view_name ? session->view : session->folder;
}

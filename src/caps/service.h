/*
 * A service is a helper program on the host with an endpoint inside the sandbox. This is its description: plain data
 * that a capability type contributes. The supervisor does the rest (supervisor/services.h), and the helper is written
 * against wire/service_helper.h.
 *
 * A helper reads what the sandbox sends, so it is confined. It can start no program, make no socket and open no file
 * of the host. Its only rights are those that its description declares.
 */
#pragma once

#include "base/json.h"
#include "base/list.h"

enum {
    SERVICES_LIMIT = 64, /* in one sandbox */
    SERVICE_MAX_TARGETS = 2,
    SERVICE_JOURNAL_LIMIT = 8 << 20, /* bytes; a full journal replaces the older one */
};

#define SERVICE_OLDER_JOURNAL_SUFFIX ".1"

enum service_transport {
    SERVICE_TCP,
    SERVICE_UDP,
    SERVICE_UNIX, /* a stream socket */
};

/* A port on the loopback address, or a Unix socket. */
struct service_address {
    enum service_transport transport;
    uint16_t port;
    bool ipv6;  /* ::1 in place of 127.0.0.1. Only a target can have it */
    char *path; /* absolute */
};

struct service {
    char *name;                      /* for messages, such as "the Kit registry" */
    const char *program;             /* the one in its type's row (caps/type.h) */
    struct service_address endpoint; /* in the sandbox */
    unsigned client_limit;           /* further clients wait. Not for UDP, where one stream carries all datagrams */
    json_t *config;                  /* for the helper; may be null */

    /* The rights. Each may be left out. */
    char *folder; /* below the data folder, and made if it is missing. It is the helper's root, and writable */
    struct service_address targets[SERVICE_MAX_TARGETS]; /* on the host: what it may ask to be connected to */
    size_t target_count;
    struct strv files;    /* on the host: what it may ask to read, as each is at that moment */
    const char *journal;  /* a file in the sandbox's folder, to which it may add lines; a literal */
    char *question;       /* what it may have the user asked, through ssh-askpass. It can add details */
    const char *variable; /* the one variable of the environment that it keeps; a literal */

    /*
     * The paths of the targets and the files are no part of the grant, but were found on the host, as through
     * SSH_AUTH_SOCK. Another command may find others, and that alone does not replace a service that runs.
     */
    bool paths_are_found;
    struct strv warnings; /* for the user whose command starts the service */
};

typedef LIST_TYPE(struct service) service_list;

void service_clear(struct service *service);
void service_list_clear(service_list *services);
#define AUTO_SERVICES CLEANUP(service_list_clear)

struct service service_copy(const struct service *service);
bool service_address_equal(const struct service_address *a, const struct service_address *b);
/* Whether a helper that was started as `a` can go on as `b`. */
bool service_equal(const struct service *a, const struct service *b);

/* "TCP port 80", or the path. */
char *service_address_text(const struct service_address *address) __attribute__((returns_nonnull));
/* Refuses a list that one sandbox cannot have: too long, or with an endpoint that is taken. */
int service_list_check(const service_list *services, struct error *err);

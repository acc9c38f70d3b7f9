/*
 * What the user chose for a sandbox, and what kitbox fixed when it made the root. A pointer is null, and a list empty,
 * where nothing was chosen. To add a setting, give it a member here and a row in settings.c.
 */
#pragma once

#include "base/list.h"
#include "isolate/kind.h"
#include "store/codec.h"

struct workspace {
    char *path; /* on the host, without links */
    bool read_only;
    char *repository; /* the git folder of a linked worktree or a submodule */
};
typedef LIST_TYPE(struct workspace) workspace_list;

/* A Unix socket of the host. */
struct shared_socket {
    char *path;   /* as it was typed */
    char *source; /* as it was without links at that time */
};

/* From --publish. caps/ports.h explains the fields. */
struct published_port {
    char *host_ip;
    int64_t host_port;
    int64_t sandbox_port;
    char *protocol;
    char *family;
};

/* Whom commands run as. */
struct sandbox_user {
    char *spec; /* USER[:GROUP] */
    int64_t uid, gid;
    char *home;
    bool add_agent; /* init adds the account `agent` to the image's */
};

struct followed_lock {
    json_t *lock; /* compose/lock.h, as last read */
    char *path;   /* null for one that came through a pipe */
};

struct git_identity {
    char *name, *email; /* once they are known */
    bool is_chosen;     /* the user gave them, so no Kit need ask */
    bool is_withheld;
};

struct ssh_settings {
    char *agent;                  /* the chosen socket, or "none" */
    char *agent_at_create;        /* SSH_AUTH_SOCK at create, for a later start that has none */
    struct strv keys;             /* the fingerprints of the only keys that the sandbox may use */
    char *known_hosts;            /* the one file against which servers are matched */
    bool confirm;                 /* ask before each signature */
    struct optional_number until; /* when access ends, in Unix time */
};

/* The most that Kits may do with the user's skills. */
enum skills_access {
    SKILLS_UNCHOSEN, /* as SKILLS_READ_ONLY */
    SKILLS_OFF,
    SKILLS_READ_ONLY,
    SKILLS_READ_WRITE,
};
/* As --skills spells them, at those indexes. A null ends it. */
extern const char *const skills_access_names[];

struct settings {
    /* The Kits, as the user named them, with paths made absolute. */
    char *workload;
    struct strv kits;
    struct strv kit_args; /* [KIT.]NAME=VALUE, of which the last wins */
    json_t *build_args;   /* {[KIT.]NAME: value} */
    json_t *signer;       /* build/signature.h */
    struct followed_lock locked;
    char *template;
    struct strv rejected; /* capability types */
    char *agent;          /* the workload's short name */

    json_t *env;           /* {NAME: value}, never null */
    struct strv typed_env; /* the names in `env` that came from -e, and not from a file */

    enum isolation isolation;
    bool emulated;                                             /* a VM runs without KVM */
    struct optional_number millicpus, memory_bytes, processes; /* 0 lifts a Kit's limit */

    workspace_list workspaces;
    struct strv hide; /* globs */
    bool is_private;  /* each writable workspace is a copy-on-write view */
    bool no_checkpoint, no_guard;
    bool clone;
    char *clone_origin;                      /* the workspace_identity() of the folder that was cloned */
    LIST_TYPE(struct shared_socket) sockets; /* sorted by source */

    bool offline;
    struct optional_flag allow_packages;
    LIST_TYPE(struct published_port) ports;
    struct strv unpublished; /* the Kits' ports that the user took back, as PORT/PROTOCOL */

    struct ssh_settings ssh;
    struct git_identity git_identity;
    enum skills_access skills;
    char *skills_dir;

    bool ephemeral;         /* removed once it has stopped; `rm` sets this first */
    bool anonymous;         /* ephemeral, and with a name that nobody chose */
    bool ends_with_command; /* ephemeral, and the command that started it waits for its end */
    char *created;          /* RFC 3339 */

    /* The root. */
    int64_t generation; /* counts recreations, and names the folder of the root's changes */
    bool skip_install;  /* the last recreate had --no-install */
    bool is_stacked;    /* it lies partly in frozen layers, which a kitbox that does not know this setting would miss */
    struct sandbox_user user;
    char *owners; /* the idmap_tag() with which its files were made */
};

void settings_free(struct settings *settings);
#define AUTO_SETTINGS CLEANUP(settings_free)
/* The copy shares nothing with the original. */
struct settings settings_copy(const struct settings *settings);
bool settings_equal(const struct settings *a, const struct settings *b);

/* The stored form. */
json_t *settings_encode(const struct settings *settings);
/* Fails as codec_decode() does. */
int settings_decode(const json_t *stored, struct settings *ret, struct error *err);
/* The same, but passes over settings that this kitbox does not know. Nothing may be started with the result. */
int settings_decode_known(const json_t *stored, struct settings *ret, struct error *err);

/* Whether the sandbox has a single user, because the host user has no range of ids. */
static inline bool settings_have_one_user(const struct settings *settings)
{
    return streq(settings->owners, "single");
}

/* Whether the sandbox gets a private clone in place of the workspace at this index. */
static inline bool settings_clone_workspace(const struct settings *settings, size_t index)
{
    return settings->clone && index == 0;
}

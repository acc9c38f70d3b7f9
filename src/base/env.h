/*
 * The environment variables that kitbox consults. The library never looks at the process's own environment: it reads
 * the one that the program has handed over, and passes that on to the programs that it starts.
 */
#pragma once

#include "base/defs.h"

/* clang-format off */
#define ENV_VARIABLES(X)                                                                                               \
    /* kitbox's own settings. The manual describes each. */                                                            \
    X(KITBOX_HOME)            /* the folder for state and secrets */                                                   \
    X(KITBOX_BUILDER)         /* the program that builds recipes */                                                    \
    X(KITBOX_CHECKPOINT_LIMIT) /* the size of a folder's checkpoints */                                                \
    X(KITBOX_CHECKPOINT_EVERY) /* the seconds between checkpoints while a command runs */                              \
    X(KITBOX_DISK_RESERVE)    /* the disk space that sandboxes must leave free */                                      \
    X(KITBOX_ENGINE_TIMEOUT)  /* how long Docker may take to start in a sandbox */                                     \
    X(KITBOX_KERNEL)          /* a VM's kernel */                                                                      \
    X(KITBOX_NOTIFY)          /* how the user hears of a blocked request */                                            \
    X(KITBOX_TERMINAL_FILTER) /* whether a sandbox's escape sequences are filtered */                                  \
    X(KITBOX_WATCH)           /* whether a VM hears of changes to the host's files */                                  \
    /* From a supervisor to its helpers: see base/programs.c. */                                                       \
    X(KITBOX_HELD_PROGRAMS)                                                                                            \
    /* Where the user's files and programs are. */                                                                     \
    X(GIT_CONFIG_GLOBAL) X(HOME) X(PATH)   \
    X(TMPDIR) X(XDG_CACHE_HOME) X(XDG_CONFIG_HOME) X(XDG_DATA_HOME) X(XDG_RUNTIME_DIR)                 \
    /* Logins to registries, and the time that a built image carries. */                                               \
    X(DOCKER_CONFIG) X(REGISTRY_AUTH_FILE) X(SOURCE_DATE_EPOCH)                                                        \
    /* The certificate authorities that the host trusts. */                                                            \
    X(SSL_CERT_DIR) X(SSL_CERT_FILE)                                                                                   \
    /* The proxy through which the host reaches the network. */                                                        \
    X(ALL_PROXY) X(HTTP_PROXY) X(HTTPS_PROXY) X(NO_PROXY) X(all_proxy) X(http_proxy) X(https_proxy) X(no_proxy)        \
    /* The user's SSH agent, and the program that confirms a signature. */                                             \
    X(SSH_AUTH_SOCK) X(SSH_ASKPASS)                                                                                    \
    /* The way to the desktop's notifications. */                                                                      \
    X(DBUS_SESSION_BUS_ADDRESS)                                                                                        \
    /* The terminal, locale and time zone, which a command in a sandbox gets too. */                                   \
    X(TERM) X(TERMINFO) X(TERMINFO_DIRS) X(TERM_PROGRAM) X(TERM_PROGRAM_VERSION) X(VTE_VERSION)                        \
    X(CLICOLOR) X(CLICOLOR_FORCE) X(COLORFGBG) X(COLORTERM) X(FORCE_COLOR) X(NO_COLOR)                                 \
    X(LANG) X(LC_ALL) X(LC_ADDRESS) X(LC_COLLATE) X(LC_CTYPE) X(LC_IDENTIFICATION) X(LC_MEASUREMENT)                   \
    X(LC_MESSAGES) X(LC_MONETARY) X(LC_NAME) X(LC_NUMERIC) X(LC_PAPER) X(LC_TELEPHONE) X(LC_TIME)                      \
    X(TZ) X(TZDIR)
/* clang-format on */

enum env_variable {
#define ENV_CONSTANT(name) ENV_##name,
    ENV_VARIABLES(ENV_CONSTANT)
#undef ENV_CONSTANT
};

/*
 * Hands over an environment: "NAME=VALUE" strings that end with a null, and that must last until the next call. Each
 * main() calls this first. Until then the environment is empty.
 */
void env_use(char *const *variables);
/* The whole environment, in the same form, for a program that is being started. */
const char *const *env_all(void) __attribute__((returns_nonnull));

const char *env_name(enum env_variable variable) __attribute__((returns_nonnull));
/* Null when the variable is not set. */
const char *env_get(enum env_variable variable);
/* Null when it is not set, or is empty. */
const char *env_nonempty(enum env_variable variable);
/* "" when it is not set. */
const char *env_text(enum env_variable variable) __attribute__((returns_nonnull));
/* env_get() for a name that the user chose, as with `--env NAME`. */
const char *env_get_named(const char *name);

/* A null `value` removes the variable. The process's own environment stays as it is. */
void env_set(enum env_variable variable, const char *value);

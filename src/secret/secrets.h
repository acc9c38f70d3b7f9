/*
 * The host's secret store: one 0600 file for each secret, in secrets/ under DIR_CONFIG. A record is
 *
 *   format, service, kind, sandbox?   what it answers; without `sandbox` it is global
 *   revision, updated                 new with every write; ms since 1970
 *   source                            "file" with `value`; "keyring" with `item`; "command" with `command`
 *                                     and `every` (seconds); or "none", for a login that is yet to be made
 *   invited                           with "none": the user has asked for that login, which has not merely ended
 *   endpoint, made, scope             of a login: where ({host, port, path}), when, and what it may do
 *   madeIn                            of a login: the name of the sandbox
 *
 * The value of a key is a string. That of a login is described in credential/oauth_message.h.
 */
#pragma once

#include "base/json.h"
#include "base/slice.h"

#define SECRET_KEY "key"
#define SECRET_LOGIN "login"

enum {
    SECRET_FORMAT = 1,
    SECRET_MAX_BYTES = 16 << 10,
    SECRET_COMMAND_TIMEOUT_MS = 30000,
};

struct secret_name {
    const char *service;
    const char *kind;
    const char *sandbox; /* null for a global secret */
};

enum secret_place {
    SECRET_ANYWHERE, /* the keyring if it takes the value, else the file */
    SECRET_IN_FILE,
    SECRET_IN_KEYRING,
};

/* Borrows from the record. */
struct secret_name secret_name_of(const json_t *record);
int secret_check_name(struct secret_name name, struct error *err);

/* These give null when there is no such record. secret_find() falls back from the sandbox's to the global. */
int secret_load(struct secret_name name, json_t **ret, struct error *err);
int secret_find(struct secret_name name, json_t **ret, struct error *err);
/* The names of all records, as [{service, kind, sandbox?}]. It reads none, so a damaged one is listed. */
int secret_list(json_t **ret, struct error *err);

/* A descriptor that keeps other writers of this secret waiting until it is closed. */
int secret_lock(struct secret_name name, struct error *err);
/*
 * With the lock held, replaces the record by `record`, which is completed in place. Given a `value`, it
 * chooses the source.
 */
int secret_save(struct secret_name name, json_t *record, json_t *value, enum secret_place place, struct error *err);
/* With both locks held, gives the record another name in one step. What `to` held must have no value. */
int secret_rename(struct secret_name from, struct secret_name to, struct error *err);
/* Returns 1 when there was one. It takes the lock itself. */
int secret_remove(struct secret_name name, struct error *err);

/* May wait for the keyring or the command. */
int secret_value(const json_t *record, json_t **ret, struct error *err);
/* Runs a command in the user's home, and takes its output as a key. */
int secret_run_command(const char *command, bool show_errors, json_t **ret, struct error *err);
/* A key as it was typed, saved or printed: drops a BOM and space around it, and refuses what is no key. */
int secret_clean_key(struct slice text, json_t **ret, struct error *err);

/*
 * The record of sign requests, in a sandbox's folder. One JSON object a line:
 * {format, time, phase, key, purpose, namespace?, user?, server?, outcome, reason?}.
 */
#pragma once

#include "base/json.h"

#define JOURNAL_FILE "ssh-agent.log"
#define JOURNAL_OLDER_FILE "ssh-agent.log.1"

enum {
    JOURNAL_FORMAT = 1,
    JOURNAL_FILE_LIMIT = 8 << 20, /* a full file replaces the older one */
};

/* Adds `format` and `time`. Returns a negative errno. */
int journal_add(int dir, json_t *entry);

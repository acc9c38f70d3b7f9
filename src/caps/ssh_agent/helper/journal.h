/*
 * The record of sign requests, in a sandbox's folder. One JSON object a line:
 * {format, time, phase, key, purpose, namespace?, user?, server?, outcome, reason?}.
 */
#pragma once

#include "caps/service.h"

enum {
    JOURNAL_FORMAT = 1,
    JOURNAL_FILE_LIMIT = SERVICE_JOURNAL_LIMIT,
};

/* Adds `format` and `time`, and has the supervisor write it. Returns a negative errno. */
int journal_add(int line, json_t *entry);

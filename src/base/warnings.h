/*
 * Warnings that wait for the user. Whoever finds one may have no terminal, and printing one proves nothing: the reader
 * may be `head`, or a window that has closed. So each is stored, apart from its sandbox, until the user dismisses it or
 * its cause is gone. sandbox/report/warnings.h shows them.
 *
 * A warning is a JSON object:
 *
 *   id           what the user calls it
 *   sandbox, sandboxId   which may be gone; both are "" when unknown
 *   kind         one word, such as "git" or "stopped"
 *   message      one printable sentence that names the sandbox
 *   details      printable lines
 *   omitted      the number of details past the limit
 *   facts        whatever the kind needs to tell whether the cause is still there
 *   time, count  when it last happened, and how often
 *   condition    it describes how the sandbox was started, and no event
 *   ofRun        it is a condition that the next start ends
 *   shown        the best enum audience that it has had
 *   dismissed    only of a condition, which the next start would otherwise bring back
 */
#pragma once

#include "base/json.h"
#include "base/ui.h"

enum {
    WARNING_MAX_DETAILS = 1000
};

/* Names the sandbox of the two functions that post. */
void warnings_speak_for(const char *sandbox_id, const char *sandbox_name);
/* For a supervisor. It does the same, ends the conditions of the last run, and sets space aside for a full disk. */
void warnings_begin(const char *sandbox_id, const char *sandbox_name);
/* Something has happened. A repeat is counted, and no number of them displaces another warning. */
void warnings_post(const char *kind, const char *format, ...) PRINTF_LIKE(2);
/* The same without waiting for the disk, for a supervisor whose loop goes on. */
void warnings_post_unsynced(const char *kind, const char *format, ...) PRINTF_LIKE(2);
/* Something is amiss for as long as this run lasts. It ends with the next start, or with the sandbox, once shown. */
void warnings_post_for_run(const char *kind, const char *format, ...) PRINTF_LIKE(2);
/* What is amiss at this start. These take the place of the conditions of this kind from the last one. */
void warnings_set_conditions(const char *sandbox_id, const char *sandbox_name, const char *kind,
                             const struct strv *messages);

/* A warning for the next function. The message may be any bytes. */
json_t *warnings_new(const char *sandbox_id, const char *sandbox_name, const char *kind, const char *message);
/* Takes sandbox, sandboxId, kind and message, and perhaps details, omitted and facts. What cannot be stored is printed. */
int warnings_add(const json_t *warning);
/* An array of all that are stored, oldest first. */
int warnings_load(json_t **ret, struct error *err);
/* Sets the fields in `change`, which it takes over, unless the warning has happened again since it was loaded. */
int warnings_update(const json_t *warning, json_t *change, struct error *err);
int warnings_remove(const json_t *warning, struct error *err);
bool warnings_sandbox_is_gone(const json_t *warning);

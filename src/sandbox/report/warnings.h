/* Bringing the warnings of base/warnings.h before the user. */
#pragma once

#include "base/warnings.h"

/* Those that are not dismissed and whose cause is still there, of the sandbox with this id, or all if it is null. */
int warnings_pending(const char *sandbox_id, json_t **ret, struct error *err);
/* The form that --json prints. */
json_t *warnings_describe(const json_t *warnings, const char *sandbox_id);
int warnings_dismiss(const json_t *warning, struct error *err);

/* Printable lines, with the way to dismiss it. Unless `whole`, only its first details. */
char *warnings_render(const json_t *warning, bool whole);
void warnings_mark_shown(const json_t *warning, enum audience audience);
/* Both of these for each warning, through the ui. */
void warnings_show(const json_t *warnings, bool whole);
/*
 * Says that this command works on that sandbox. What happens to it from now on is new to this command, even after
 * another has printed it: scripts that run side by side do not read each other's output.
 */
void warnings_follow(const char *sandbox_id);
/* Shows those that the user has not had yet. A terminal gets those too that only a pipe has had. */
void warnings_show_new(void);
/* The same as a command ends. A terminal is also reminded of the older ones. */
void warnings_show_at_exit(void);
/* Keeps both from printing anything in this process. */
void warnings_keep_quiet(void);

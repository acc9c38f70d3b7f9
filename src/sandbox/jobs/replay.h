/* Showing what a job has printed. */
#pragma once

#include "sandbox/kitbox.h"

/* Writes its stored output to the streams on which it came. */
int replay_output(const struct sandbox *sandbox, const json_t *job, const struct log_request *request,
                  const struct streams *streams, struct error *err);
/* For a job that has ended: its last screen if it had one, and otherwise its output. */
int replay_end(const struct sandbox *sandbox, const json_t *job, const struct streams *streams, struct error *err);
/* Only kitbox's own closing lines. `dir` is that of store/jobs.h. */
void replay_closing_lines(int dir, const json_t *job);
/* Both of its streams as one text. */
int replay_as_text(const struct sandbox *sandbox, const json_t *job, const struct log_request *request, struct buf *ret,
                   struct error *err);

/* The lines of the screen's three tables. */
#pragma once

#include "base/json.h"
#include "top/pen.h"

/* Shares out the screen's width. It comes before the others in each drawing. */
void rows_measure(void);

/* Each writes a row of its table (top/board.h), or for null the headings. */
void rows_write_sandbox(struct pen *pen, const json_t *row);
void rows_write_request(struct pen *pen, const json_t *row);
void rows_write_decision(struct pen *pen, const json_t *entry);

/* HOST:PORT of a request or a decision. The caller frees it. */
char *rows_host_of(const json_t *request);

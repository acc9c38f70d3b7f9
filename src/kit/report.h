/* Problems, shown as a compiler shows them. */
#pragma once

#include "kit/descriptor.h"

/* Gives each problem its file, line and column, and sorts them into the order of the text. */
void report_locate(const struct kit *kit, json_t *problems);
/* A new list of the problems of one severity, as `--json` shows them: without their codes. */
json_t *report_to_json(const json_t *problems, const char *severity);
/* Each located problem with its source line and a caret. Safe to print. */
char *report_render(const struct kit *kit, const json_t *problems);

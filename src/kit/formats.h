/* The small formats that several capability types share. */
#pragma once

#include "kit/shape.h"

#define DIGITS "0123456789"
#define LOWER "abcdefghijklmnopqrstuvwxyz"
#define LETTERS LOWER "ABCDEFGHIJKLMNOPQRSTUVWXYZ"

/* Whether `text` is not empty, draws on `inner`, and starts and ends with one of `first` and `last`. */
bool spelled_with(struct slice text, const char *first, const char *inner, const char *last);
/* Lowercase DNS labels joined by dots. */
bool is_dns_name(struct slice text);

text_rule rule_not_blank, rule_variable, rule_one_word, rule_canonical_path;

/* "512m", "1.5GiB". False when it is no size. */
bool size_in_bytes(const char *text, uint64_t *ret);
/* Without ".", ".." and doubled or trailing slashes, judged by the text alone. */
char *path_cleaned(const char *path);
/* Cleans the "path" of a config, unless it holds a reference. */
void clean_path_field(struct check *c, json_t *config);

extern const struct shape shape_variable, shape_host, shape_size, shape_mode;
extern const struct shape shape_absolute_path, shape_canonical_path;
extern const struct shape shape_phases;  /* always decodes to a list */
extern const struct shape shape_command; /* always decodes to an argv */
/* The argv that runs `script`. */
json_t *command_in_shell(json_t *script);

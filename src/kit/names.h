/* The names and versions in provides, requires, integrates and conflicts (SPEC-v3 §5). */
#pragma once

#include "kit/shape.h"

text_rule rule_version;
coded_text_rule rule_name, rule_provide, rule_requirement;

bool name_is_valid(const char *name);
bool provide_is_valid(const char *entry);

/* The name at the front of an entry of any of the four lists, with its namespace. */
char *name_normalized(const char *entry);
/* Whether the entry is in deb/ or apk/, which only publishing fills. */
bool name_is_derived(const char *entry);

/* Null when a provides entry states none. */
char *provide_version(const char *entry);
/* The version that a tag such as 1.2 or v1.2 names, or null. Accepts null. */
const char *tag_version(const char *tag);

/* `requirement` is well-formed. A null `version` meets only one without constraints. */
bool requirement_met(const char *requirement, const char *version);

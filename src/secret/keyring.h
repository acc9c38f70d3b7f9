/* The desktop keyring, through the kitbox-keyring helper. These return -ENODEV where there is no keyring. */
#pragma once

#include "base/json.h"

int keyring_store(const char *item, const char *label, const json_t *value, struct error *err);
int keyring_lookup(const char *item, json_t **ret, struct error *err);
int keyring_clear(const char *item, struct error *err);

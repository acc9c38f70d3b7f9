/* The CA with which a sandbox's proxy signs: {format, ca_key, ca_certificate}, in `dir`, the sandbox's folder. */
#pragma once

#include "base/buf.h"
#include "base/error.h"
#include "base/json.h"

/* Null when there is none. A crash can leave the file empty; a new CA then takes its place. */
json_t *ca_load(int dir);
/* Stores the CA in the proxy's reply to "start" (wire/proxy.h), and returns it as ca_load() would. */
int ca_store(int dir, const json_t *reply, json_t **ret, struct error *err);
/* The CA certificate, as PEM, from the folder of a sandbox that has been started. */
int ca_read_certificate(int dir, struct buf *pem, struct error *err);

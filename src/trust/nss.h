/* Roots in the form that NSS reads. Init has no SQLite, so the host makes the file. */
#pragma once

#include "base/buf.h"
#include "base/error.h"
#include "base/strv.h"

/* A cert9.db in which each of `roots`, given as base 64, may identify servers. What is no certificate is left out. */
int trust_nss_database(const struct strv *roots, struct buf *out, struct error *err);

/* --allow-packages: the hosts from which a workload's package managers fetch. docs/agents.md has the rules. */
#pragma once

#include "base/buf.h"
#include "store/record.h"

/* Below the data folder: the answers of images, which never change. */

/*
 * Asks the package managers of the workload, whose layers are unpacked, and gives their answer as text. They run in
 * a sandbox of their own, with no network, mixin, workspace or volume, so that none of those can add a source.
 */
int packages_ask(const struct sandbox *sandbox, struct buf *answer, struct error *err);

/*
 * The sorted HOST:PORT of each URL in `answer`, which is hostile. What cannot be allowed is left out with a notice: an
 * address that is not public, and a host that a Kit of `plan` bounds, since an allow would lift that bound.
 */
int packages_hosts(struct slice answer, const json_t *plan, struct strv *hosts, struct error *err);

/* Adds the hosts to both phases of a plan that is not stored yet. */
void packages_allow(json_t *plan, const struct strv *hosts);
/* Appends the hosts that packages_allow() added to `plan`. */
void packages_allowed(const json_t *plan, struct strv *hosts);

/*
 * The lines that kitbox keeps in the user's OpenSSH config. No I/O.
 *
 * For each option ssh takes the first value that it meets, so the block goes at the top, where no `Host *` of the user's
 * comes before it. It ends with `Host *`, under which the options that had no Host line still hold for every host.
 */
#pragma once

#include "base/buf.h"
#include "base/error.h"
#include "base/strv.h"

/* The user name that stands for the sandbox's own. Without it, ssh would send the name of the user on the host. */
#define SSH_DEFAULT_USER "_default_user_"
/* The hidden command that is the ProxyCommand. */
#define SSH_PROXY_COMMAND "__ssh"

struct ssh_block {
    const char *suffix;           /* "kitbox" or "sbx" */
    const char *program;          /* an absolute path */
    const struct strv *variables; /* NAME=VALUE, for the program */
    bool made_file;               /* there was no config before */
};

/* The block alone. Fails for a path that a config cannot hold. */
int ssh_block_render(const struct ssh_block *block, struct buf *out, struct error *err);

/* These append the new config to `out`. They refuse one whose markers are damaged, or that is not text. */
int ssh_block_add(struct slice config, const struct ssh_block *block, struct buf *out, struct error *err);
int ssh_block_remove(struct slice config, const char *suffix, struct buf *out, struct error *err);

/* Whether a block in `config` says that there was no file before it. */
bool ssh_block_made_file(struct slice config);

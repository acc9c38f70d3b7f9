/*
 * The sandbox's copy of a git config. It has all that the sandbox has set, and takes in what the host changes later.
 * Where both have changed a setting, the host's value wins.
 */
#pragma once

#include "base/buf.h"

/* Brings the copy up to date, if there is one. */
int config_copy_refresh(const char *path);
/* Makes `text` the copy, and appends what the host's file is to become. `in_git` is as in struct verdict. */
int config_copy_set(const char *path, const char *in_git, struct slice text, mode_t mode, struct buf *for_host);
/* To be called once the host has that. */
int config_copy_passed(const char *path, struct slice on_host);

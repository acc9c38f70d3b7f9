/*
 * Registry logins, and the settings beside them that name credential helpers and a builder's plugins. kitbox reads
 * those and runs what they name, so they are kept from sandboxes as its own config is.
 */
#pragma once

#include "base/error.h"
#include "base/json.h"
#include "base/strv.h"
#include "store/settings.h"

/*
 * Refuses a workspace that would expose them, unless it holds the home folder or a temporary one, where they are hidden.
 * Without `expose_home` it also refuses one with the keys or logins of other programs.
 */
int login_guard_check_workspace(const char *workspace, bool expose_home, struct error *err);
/* Appends the paths to hide from a sandbox. Those that are missing are made, or the sandbox could make them. */
int login_guard_list_hidden(const struct settings *settings, struct strv *paths, struct error *err);

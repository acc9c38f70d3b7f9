/* The host folders that a user shares with a sandbox. docs/workspaces.md has the rules. */
#pragma once

#include "isolate/isolate.h"
#include "store/record.h"

/*
 * Checks each PATH[:ro] and adds it to the settings. `expose_home` is the user's consent to one
 * that holds their home folder.
 */
int workspaces_parse(const struct strv *operands, bool expose_home, struct settings *settings, struct error *err);

/* The first one's host path, or null. */
static inline const char *workspaces_first(const struct settings *settings)
{
    return settings->workspaces.len > 0 ? settings->workspaces.items[0].path : NULL;
}

/* Where the sandbox sees the workspace at `path`, which may be null. */
static inline const char *workspace_target(const char *path)
{
    return streq(path, "/") ? "/host" : path;
}

/* A string that tells the folder at `path` from any that later takes its place, also after a reboot. Accepts null. */
char *workspace_identity(const char *path);

/* Whether the host's `path` lies in one of the workspaces. */
bool workspaces_hold(const struct settings *settings, const char *path);
/*
 * The real path of one that the user typed, which need not exist. It is refused if it leads through a link that the
 * sandbox could have made. A last part that is a link is kept unless `follow`. Open the result without following links.
 */
int workspaces_resolve(const struct settings *settings, const char *path, bool follow, char **ret, struct error *err);
/* Every folder in which kitbox keeps, or without KITBOX_HOME would keep, something of this user's. */
void workspaces_state_folders(struct strv *folders);

/* Adds the workspaces to `spec`, with their covers. It starts their guards (guards.h) and begins the watch (watch.h). */
int workspaces_add_shares(const struct sandbox *sandbox, struct isolate_spec *spec, struct error *err);

/*
 * Whether the sandbox starts without the workspace at this index. Folders that were moved along with a clone's original
 * must not keep its commits in, so a start that is only a rescue (sandbox/attach.h) does without them.
 */
bool workspace_is_passed_over(const struct sandbox *sandbox, size_t index);
/* The clone's real path on the host, or null. */
char *clone_path(const struct sandbox *sandbox);
/* Whether this path in the sandbox lies in one of the user's workspaces. */
bool workspaces_hold_inside(const struct sandbox *sandbox, const char *path);
/* Each folder at which the sandbox sees a workspace, or a workspace's repository. */
json_t *workspaces_inside(const struct sandbox *sandbox);

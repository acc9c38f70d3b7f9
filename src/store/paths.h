/*
 * Where things lie below the data folder. docs/architecture.md lists them, with their formats. The modules that come
 * before this one name their own: image/ its store and templates, isolate/ what its back ends keep, and base/ the
 * journal of warnings.
 */
#pragma once

#include "base/defs.h"

/* In the data folder. */
#define DATABASE_FILE "state.db"
#define RESERVE_FILE "reserve"
#define SANDBOXES_FOLDER "sandboxes"
#define VOLUMES_FOLDER "volumes"
#define CHECKPOINTS_FOLDER "checkpoints/v1"
#define SKILLS_FOLDER "skills"
#define KIT_REGISTRY_FOLDER "kit-registry/v1"
#define PACKAGES_FOLDER "package-sources/v1"
#define NOTES_FOLDER "notes-v1"
#define OLD_NOTICES_FOLDER "notices-v1" /* where earlier releases kept warnings */
#define SSH_HOST_KEY_FILE "ssh-host-key-v1"
#define TEMPORARIES_FOLDER "temporaries-v1"

/* In the config folder, which is the data folder too when KITBOX_HOME is set. */
#define SECRET_FOLDER "secrets"

/* In a sandbox's folder. */
#define ROOT_FOLDER_PREFIX "root-" /* followed by the generation */
#define VIEW_FOLDER_PREFIX "view-" /* followed by a digest of a private workspace's path */
#define CLONE_FOLDER "clone"
#define CLONE_HAS_LFS_FILE "clone-has-lfs"  /* from the making of a clone with LFS objects until its first start */
#define CLONE_MOVED_FILE "clone-moved-v1"   /* the path at which a fetch has found the original */
#define APPLY_STAGES_FOLDER "apply"         /* scratch repositories, while an apply runs */
#define APPLY_BASES_FOLDER "apply-bases-v1" /* versions of files, until an apply has finished */
#define ENGINE_DISK_FILE "docker.ext4"
#define BLOCKED_QUEUE_FILE "requests.json"
#define BLOCKED_QUEUE_LOCK_FILE "requests.lock"
#define CA_FILE "ca.json"
#define DISK_STOPS_FILE "disk-stops.json"
#define GIT_SEARCH_FORMAT "git-search-v1-%.16s" /* these two with a digest of a shared folder's path */
#define GUARD_FOLDER_FORMAT "guard-v1-%.16s"
#define GIT_COMMANDS_LOCK_FILE "git-commands.lock"
#define GIT_WATCH_FILE "git-watch-v1.json"
#define SESSION_LOCK_FORMAT "sessions-%.16s.lock" /* with a digest of the agent's name */
#define HOOK_LOGS_FOLDER "hooks"
#define JOBS_FOLDER "jobs-v1"
#define NETWORK_LOG_FILE "network.log"
#define NETWORK_LOG_OLDER_FILE "network.log.1"
#define PROXY_ERRORS_FILE "proxy.log"
#define SSH_AGENT_LOG_FILE "ssh-agent.log"
#define SUPERVISOR_LOG_FILE "supervisor.log"
/* These matter only while it runs. */
#define CONTROL_SOCKET_FILE "control"
#define RUNNING_LOCK_FILE "running"
#define PORTS_FILE "ports.json" /* the published ports, as they are bound */
#define SHORTFALLS_FILE "shortfalls.json"
#define STARTED_FILE "started.json"

/* In the folder of a root's changes: the install hooks have finished. */
#define INSTALLED_FILE "installed"
/* In a volume's folder: its files. */
#define VOLUME_DATA_FOLDER "data"

struct sandbox;

/* These are relative to the data folder. */
char *path_of_sandbox(const char *id);
char *path_of_sandbox_file(const char *id, const char *name);
/* The folder of the root's changes. */
char *path_of_root(const struct sandbox *sandbox);
char *path_of_volume(const char *id);
/* The Kits that sandboxes of this name have pushed. */
char *path_of_pushed_kits(const char *sandbox_name);

/* The absolute form of such a path, which may not exist. */
char *path_in_data(const char *relative);
/* The real path at which the sandbox's private clone would be, whether or not it has one. */
char *path_of_clone(const struct sandbox *sandbox);

/* Whether an absolute path looks like a supervisor's socket, in this data folder or in any other. */
bool path_is_control_socket(const char *path);

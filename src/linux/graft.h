/* A graft is a mount that is added in a shared folder while its sandbox runs. */
#pragma once

/*
 * Mounts the sandbox's socket `from` over the host's socket `to`, in the caller's root. Nothing is done if `to` is missing,
 * is no socket or has a mount already. The kernel drops the mount when the host deletes `to`. Returns a negative errno.
 */
int graft_socket(const char *from, const char *to);
/* Makes the file at `path` read-only in the caller's root, by mounting it on itself. No link is followed. */
int graft_read_only(const char *path);

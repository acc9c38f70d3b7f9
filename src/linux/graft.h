/* A graft is a socket of the sandbox's own, mounted over a socket of the host that lies in a shared folder. */
#pragma once

/*
 * Mounts the socket `from` over the socket `to`, in the caller's root. Nothing is done if `to` is missing, is no socket
 * or has a mount already. The kernel drops the mount when the host deletes `to`. Returns a negative errno.
 */
int graft_socket(const char *from, const char *to);

/*
 * Which host ids stand behind a sandbox's users. Layers are unpacked, mounted and removed in a user namespace
 * with this map, so that the owners on disk are right without idmapped mounts, which only root may make.
 */
#pragma once

#include "base/error.h"

enum {
    IDMAP_SIZE = 65536,
    IDMAP_ROOT_BASE = 0x6b620000, /* no /etc/subuid entry is needed, and useradd hands out none so high */
    AGENT_ID = 1000,
};

enum idmap_kind {
    IDMAP_SHIFTED, /* started by root: IDMAP_ROOT_BASE + id */
    IDMAP_SUBID,   /* the sandbox's user is the host user; the others come from /etc/subuid and /etc/subgid */
    IDMAP_SINGLE,  /* no such range: the host user is the one id there is, and owns every file */
};

struct idmap_side {
    uint32_t user; /* the id inside of the user whom commands run as */
    uint32_t own;  /* the host user's id */
    uint32_t base; /* the first id of the range */
};

struct idmap {
    enum idmap_kind kind;
    struct idmap_side uid, gid;
};

/* The map for this host user, for a sandbox whose commands run as `uid` and `gid`. */
void idmap_for_host(uint32_t uid, uint32_t gid, struct idmap *ret);
/* A file name that is equal for two maps exactly when they give files the same owners on disk. */
char *idmap_tag(const struct idmap *map) __attribute__((returns_nonnull));
/* The host id behind the id `inside`, which is below IDMAP_SIZE. */
uint32_t idmap_to_host(const struct idmap *map, const struct idmap_side *side, uint32_t inside);
/* The lines of a uid_map or gid_map. In IDMAP_SINGLE the one id is 0, so that mounts and files can be made. */
char *idmap_lines(const struct idmap *map, const struct idmap_side *side) __attribute__((returns_nonnull));

/* Gives the map to the new user namespace of our child `pid`. */
int idmap_apply(const struct idmap *map, pid_t pid, struct error *err);
/* A descriptor for a new user namespace with this map. */
int idmap_open_userns(const struct idmap *map, struct error *err);
/* The same for any lines that the caller itself may write. */
int userns_open(const char *uid_lines, const char *gid_lines, struct error *err);
/* In a namespace with this map: become its root, with no other groups. Opened descriptors stay usable. */
int idmap_become_root(const struct idmap *map, struct error *err);
/*
 * FUSE serves no process whose ids have no place in its namespace, and the host's root has none in a sandbox's. So there
 * it uses files as the namespace's root, between these two calls.
 */
void idmap_borrow_root(void);
void idmap_return_root(void);
/* Moves this single-threaded process into a new such namespace for good, as its root. */
int idmap_enter(const struct idmap *map, struct error *err);
/* The same, but it keeps its ids, and only gains the rights over the map's files. Root has those, and stays where it is. */
int idmap_gain_rights(const struct idmap *map, struct error *err);
/* The error for a refused user namespace, with this host's remedy. */
int userns_error(int code, struct error *err);

/* remove_tree_at() for a tree that holds files of a sandbox's users. */
int idmap_remove_tree(int dir, const char *path, struct error *err);

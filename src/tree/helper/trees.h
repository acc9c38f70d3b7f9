/* The trees that an operation works with: the folder's and the view's as they are now, and stored ones. */
#pragma once

#include "tree/helper/session.h"

struct reading {
    bool of_view;
    bool stores;       /* otherwise contents are only hashed */
    bool covers_paths; /* those that the user chose are covered, whatever the limits say */
    const struct node *cover;

    struct node *top;
    struct hash name;
};

int trees_read(const struct session *session, struct reading *reading, struct error *err);
/* `hex` is a tree's name. `like` is as for tree_load(). */
int trees_load(const struct session *session, const char *hex, const struct node *like, const struct node **ret,
               struct error *err);
/* The request's member `key` is the id of a checkpoint. */
int trees_find_record(const struct session *session, const char *key, const json_t **ret, struct error *err);

/* These are for the view named `view`. The first gives the name of its base's tree. */
int trees_read_base_name(const struct session *session, const char *view, char **ret, struct error *err);
int trees_load_base(const struct session *session, const char *view, const struct node **ret, struct error *err);
int trees_store_base(const struct session *session, const char *view, const struct node *base, struct error *err);

/* Makes a checkpoint of what was read and stored, from the request's `record`. The result gets its id as `checkpoint`. */
int trees_record(struct session *session, const struct reading *reading, struct error *err);
/* The same before files are overwritten: it waits until the checkpoint would outlast a power cut. */
int trees_record_durably(struct session *session, const struct reading *reading, struct error *err);

/* Appends the contents of a file or link that was scanned from `folder`. Returns a negative errno. */
int trees_read_leaf(int folder, const char *path, const struct node *leaf, size_t limit, struct buf *out);
/* Completes `rules`, which has its trees, from the host's folder, whose tree is `host`. */
void trees_find_held(const struct session *session, const struct node *host, struct held_rules *rules);
/* Refuses a path of the user's that is in neither tree. */
int trees_check_paths(const struct session *session, const struct node *a, const struct node *b, struct error *err);
/* Puts changes_describe() in the result, as the request's `most` and `printable` have it. */
void trees_report(struct session *session, const struct changes *changes);

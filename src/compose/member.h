/* One Kit as a composition takes it: its descriptor, and what its reference led to. */
#pragma once

#include "kit/descriptor.h"

enum {
    MEMBER_LIMIT = 4096,
};

struct member {
    char *ref;    /* as typed */
    char *name;   /* short, for people */
    char *origin; /* the repository, layout or folder: what approval is remembered by */
    char *digest;
    char *built; /* the image that a folder was built into; may be null */
    char *tag;   /* may be null */
    bool builtin, host;
    bool plain_image; /* it has no descriptor, and stands as a workload that asks for nothing */

    struct kit kit;
    json_t *image;    /* its image config; may be null */
    json_t *layers;   /* may be null */
    json_t *template; /* {ref, origin, digest} of the image that `layers` come from instead; may be null */
    json_t *files;    /* {contentFile: text}, for a Kit with no layer to hold them; may be null */
    json_t *given;    /* the create-phase args that the user gave; may be null */
};

void member_free(struct member *member);
#define AUTO_MEMBER CLEANUP(member_free)

struct members {
    struct member *items;
    size_t count;
};

void members_free(struct members *members);
#define AUTO_MEMBERS CLEANUP(members_free)

/* Adds an empty member. Earlier pointers to members are then stale. */
struct member *members_add(struct members *members);
/* Sorts them so that the order of their adding is lost, drops repeats, and makes their names unique. */
void members_settle(struct members *members);
/* Gives each [KIT.]NAME=VALUE to the Kits that it is for. */
int members_give_args(struct members *members, const struct strv *settings, struct error *err);

static inline json_t *member_field(const struct member *member, const char *key)
{
    return json_object_get(member->kit.descriptor, key);
}

static inline bool member_is_workload(const struct member *member)
{
    return streq(json_string_value(member_field(member, "kind")), "workload");
}

/*
 * What is kept under a name while no sandbox has it: volumes, pushed Kits, and secrets. The table "names" has the folder
 * that they belong to, so that they reach a sandbox of another folder only when the user says so.
 */
#pragma once

#include "store/record.h"

struct name_use {
    bool has_data;    /* a removed sandbox left volumes or pushed Kits */
    bool has_secrets; /* stored for a sandbox that is yet to be made */
    char *folder;     /* the first workspace, "" for a sandbox without one, and null where it is not known */
};

void name_use_free(struct name_use *use);
#define AUTO_NAME_USE CLEANUP(name_use_free)

int names_look_up(const char *name, struct name_use *ret, struct error *err);

/* For a sandbox that is being removed. */
int names_remember(const struct sandbox *sandbox, struct error *err);
/* For a secret that is set in advance: the name goes with the current folder, unless it holds another's data. */
int names_reserve(const char *name, struct error *err);

/* For a new sandbox with a name that the user chose: asks before it takes over the data that one of another folder left under its name. */
int names_confirm(const struct sandbox *draft, bool yes, struct error *err);

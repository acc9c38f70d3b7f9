/* Another kitbox-image, which confines itself and then reads an archive for this one. */
#pragma once

#include "base/json.h"

struct unpacker {
    pid_t pid;
    int channel;
};

#define UNPACKER_INIT ((struct unpacker){ .channel = -1 })
#define UNPACKER_NAME "the unpacker"

/* It gets the descriptors as image/protocol.h numbers them. `inventory` may be -1. */
int unpacker_start(struct unpacker *unpacker, const json_t *request, int input, int files, int inventory,
                   struct error *err);
void unpacker_stop(struct unpacker *unpacker);

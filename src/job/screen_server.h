/*
 * The process that keeps a job's screen. It alone interprets the job's output, so it is confined, and its crash costs
 * nothing but the screen. Each request is a header and `len` bytes, and is answered with a uint32_t length and bytes.
 */
#pragma once

#include "base/defs.h"

enum {
    SCREEN_VIEWS = 32,
};

enum screen_op {
    SCREEN_FEED, /* answered with what a terminal would type in reply */
    SCREEN_RESIZE,
    SCREEN_FORGET, /* the view is a new terminal's */
    SCREEN_MARK,   /* these three are as in terminal/screen.h */
    SCREEN_PAINT,
    SCREEN_TRANSCRIBE,
    SCREEN_RESUME, /* a paint after which the view is in step */
};

struct screen_request {
    enum screen_op op;
    uint32_t view;
    uint32_t size; /* as in FRAME_RESIZE */
    uint32_t len;
};

/* For a new child, in which it closes every other descriptor. */
__attribute__((noreturn)) void screen_serve(int socket, uint32_t size);

/* The desktop's notifications (org.freedesktop.Notifications), through whichever client program the host has. */
#pragma once

#include <uv.h>

/* Never waits, and does nothing where there is no desktop. Only the harmless characters of `body` are shown. */
void desktop_notify(uv_loop_t *loop, const char *title, const char *body);
/* Ends a client that is still at work. */
void desktop_end(void);

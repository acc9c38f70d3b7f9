/* Provides what the frozen copy of a private workspace leaves out, such as a large ignored folder. */
#pragma once

#include "store/settings.h"

/*
 * `copy` is that copy, in the frozen layer `layer`, and `host` is `folder`. Usually the paths are only noted, and the view
 * shows the host's (isolate/live_layer.h). Where overlayfs cannot have the host's folder as a layer, they are copied.
 */
int left_out_provide(const struct settings *settings, const char *folder, int host, int layer, int copy,
                     struct error *err);

/* The variables that the user gives a command, as `docker run` reads them from -e and --env-file. */
#pragma once

#include "caps/option.h"

struct env_request {
    struct strv assignments; /* NAME[=VALUE] */
    struct strv files;
};

/* Their fields are those of a struct env_request. */
extern const struct option environment_options[];

void env_request_free(struct env_request *request);

/*
 * {NAME: value}. A name without a value takes ours, if we have one. An assignment wins over a file. `settings` are those
 * of the sandbox that gets them, whose links in its workspaces must not choose the file.
 */
int environment_read(const struct env_request *request, const struct settings *settings, json_t **ret,
                     struct error *err);

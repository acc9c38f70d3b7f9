#pragma once

#include "base/json.h"

/* The "exec" request of wire/init.h: starts a command and serves its stream until it has ended. */
void exec_serve(int stream, const json_t *request);
/* For a stream that no process could be made for: if it asks for a command, says why not. */
void exec_refuse(int stream, int code);
/* The request "signal". */
int exec_signal(const json_t *request, struct error *err);

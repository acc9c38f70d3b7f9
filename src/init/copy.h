/* The requests that move trees of files (wire/walk.h). */
#pragma once

#include "base/json.h"

void copy_serve_get(int stream, const json_t *request);
void copy_serve_put(int stream, const json_t *request);
void copy_serve_save(int stream, const json_t *request);

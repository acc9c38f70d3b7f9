#pragma once

#include "base/json.h"

/* Serves an "sftp" request. */
void sftp_serve(int stream, const json_t *request);

#pragma once

#include "ssh/helper/login.h"

/* Connects the socket `client` to an SFTP server in the sandbox (init/sftp/), until both have ended or SIGHUP comes. */
int sftp_relay(const struct login *login, int client, struct error *err);

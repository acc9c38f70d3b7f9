/* A Kit may name any service, so a secret is stored under whatever name is given. A slip is pointed out. */
#pragma once

/* Says so if no built-in Kit or sandbox asks for `service`, and one asks for something like it. */
void secret_point_out_slip(const char *service);

/* What the filters that call credential/credential.h share. */
#pragma once

#include "proxy/exchange.h"

/* The request as that library reads and changes it. It borrows from the exchange. */
struct credential_request credential_filter_request(struct exchange *exchange);
/* Acts on a verdict about a request that has not been sent: waits, or answers. Returns whether the request goes on. */
bool credential_filter_follow(struct exchange *exchange, enum credential_verdict verdict);
/* Sends the client the answer that the library has left. */
void credential_filter_answer(struct exchange *exchange);

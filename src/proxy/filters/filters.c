#include "proxy/filters/filters.h"

/*
 * OAuth refuses a login without TLS before anything is fetched for it, and claims a token endpoint's response before
 * masking would. Masking has a host's secrets fetched before a request reaches that host, with a credential or without.
 */
static const struct exchange_filter *const filters[] = { &oauth_filter, &masking_filter, &credential_filter };

bool filters_on_head(struct exchange *exchange)
{
    TABLE_EACH(filter, filters)
        if ((*filter)->on_head && !(*filter)->on_head(exchange))
            return false;
    return true;
}

bool filters_before_send(struct exchange *exchange)
{
    TABLE_EACH(filter, filters)
        if ((*filter)->before_send && !(*filter)->before_send(exchange))
            return false;
    return true;
}

void filters_on_status(struct exchange *exchange, unsigned status)
{
    TABLE_EACH(filter, filters)
        if ((*filter)->on_status)
            (*filter)->on_status(exchange, status);
}

bool filters_still_allowed(const struct exchange *exchange, struct refusal *refusal)
{
    TABLE_EACH(filter, filters)
        if ((*filter)->still_allowed && !(*filter)->still_allowed(exchange, refusal))
            return false;
    return true;
}

void filters_free(struct exchange *exchange)
{
    TABLE_EACH(filter, filters)
        if ((*filter)->free)
            (*filter)->free(exchange);
}

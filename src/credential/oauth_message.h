/*
 * Token requests and responses (RFC 6749), as JSON or as forms. No I/O. A login is
 *
 *   access, refresh?, scope?   as the provider gave them
 *   obtained, expires?         ms since 1970
 *   client, authorization?, agent?, json   how the client made itself known, so that the host can refresh
 */
#pragma once

#include "base/buf.h"
#include "base/json.h"

/* Published Kits write this word where a key belongs. Every sentinel that kitbox chooses starts with it. */
#define PLAIN_SENTINEL "proxy-managed"

/* Whether it is not empty and can stand in a header. */
bool oauth_is_token(const char *text);

/* An object, or null when the body is neither JSON nor a form. `ret_json` may be null. */
json_t *oauth_decode(struct slice body, bool *ret_json);
void oauth_encode(const json_t *message, bool as_json, struct buf *out);
const char *oauth_content_type(bool as_json);

/* A field's name may be a path such as "data.token". */
void oauth_set_field(json_t *message, const char *name, json_t *owned);

/* Copies a response's tokens, named by `fields`, into `login`. False, and no change, when they are unusable. */
bool oauth_take_tokens(const json_t *response, const json_t *fields, json_t *login);
/* Puts sentinels in place of the login's tokens, and of whatever else looks like one. `login` may be null. */
void oauth_conceal(json_t *response, const json_t *oauth, const json_t *login);
bool oauth_says_revoked(const json_t *response);
/*
 * The part of a login that the proxy may hold: {value, until, expires, scope?, renewable, refreshTail?}. The last is
 * the second half of the refresh token: of no use to a proxy that is taken over, and enough to spoil an echo.
 */
json_t *oauth_login_for_proxy(const json_t *login);

/* Whether an origin could read `target` as `path`. It errs towards yes. */
bool oauth_path_matches(const char *path, struct slice target);
/* {host, port, path} when these lie within the declared token endpoint, and otherwise null. */
json_t *oauth_endpoint(const json_t *oauth, const char *host, json_int_t port, const char *path);

#include "proxy/handshake.h"

#include "http/bounds.h"
#include "proxy/reading.h"
#include "proxy/tls.h"

bool handshake_start(struct conn *conn, const struct target *target, bool offer_http2, struct refusal *failure)
{
    SSL *tls = tls_connect_to(target->server_name.name[0] ? &target->server_name : &target->host, offer_http2);
    if (!tls)
        return refusal_set(failure, HTTP_BAD_GATEWAY, "", "OpenSSL cannot start a connection");
    /* Otherwise a login's tokens would stay in OpenSSL's buffer. */
    if (credential_issues_tokens(enforcer_credentials(), target->host.name, target->port))
        SSL_set_options(tls, SSL_OP_CLEANSE_PLAINTEXT);
    conn_start_tls(conn, tls);
    task_set_timeout(conn->owner, TIMEOUT_OPENING_MS);
    return true;
}

void handshake_explain_missing_certificate(const struct target *target, struct refusal *failure)
{
    refusal_set(failure, HTTP_BAD_GATEWAY, "",
                "it asks for a client certificate, which cannot be passed on while the connection is read");
    reading_advise_bypass(target, failure);
}

static bool lacks_root(long verified)
{
    return verified == X509_V_ERR_UNABLE_TO_GET_ISSUER_CERT_LOCALLY ||
           verified == X509_V_ERR_UNABLE_TO_GET_ISSUER_CERT || verified == X509_V_ERR_UNABLE_TO_VERIFY_LEAF_SIGNATURE ||
           verified == X509_V_ERR_SELF_SIGNED_CERT_IN_CHAIN || verified == X509_V_ERR_DEPTH_ZERO_SELF_SIGNED_CERT;
}

static void explain_failure(const struct conn *conn, const struct target *target, struct refusal *failure)
{
    long verified = SSL_get_verify_result(conn->tls);
    if (verified != X509_V_OK) {
        refusal_set(failure, HTTP_BAD_GATEWAY, "", "the host does not trust its certificate: %s%s",
                    X509_verify_cert_error_string(verified),
                    lacks_root(verified) ? "; add its CA to the host's roots or SSL_CERT_FILE, and restart the sandbox"
                                         : "");
        reading_advise_bypass(target, failure);
    } else if (tls_certificate_request(conn->tls) != TLS_NOT_ASKED) {
        handshake_explain_missing_certificate(target, failure);
    } else {
        refusal_set(failure, HTTP_BAD_GATEWAY, "", "the TLS handshake failed: %s",
                    conn->tls_problem ?: strerror(conn->ended ? ECONNRESET : ETIMEDOUT));
        /* The client may know a version or a cipher that the proxy does not. */
        if (conn->tls_problem)
            reading_advise_bypass(target, failure);
    }
}

int handshake_advance(struct conn *conn, const struct target *target, struct refusal *failure)
{
    conn_fill(conn);
    conn_flush(conn);
    bool finished = SSL_is_init_finished(conn->tls);
    if (finished && SSL_get_verify_result(conn->tls) == X509_V_OK && SSL_get0_peer_certificate(conn->tls)) {
        SSL_set_verify(conn->tls, SSL_VERIFY_PEER, NULL); /* nobody checks the result of a renegotiation */
        return 0;
    }
    if (!finished && !conn->ended && !conn->owner->timed_out)
        return -EAGAIN;
    explain_failure(conn, target, failure);
    return -EIO;
}

#include "build/signature.h"

#include "base/alloc.h"
#include "base/process.h"
#include "image/reference.h"

enum {
    OUTPUT_LIMIT = 16 << 20,
    TIMEOUT_MS = 120000,
};

int signature_verify(const json_t *signer, const char *origin, const char *digest, struct error *err)
{
    static const char *const options[][2] = { { "key", "--key" },
                                              { "identity", "--certificate-identity" },
                                              { "issuer", "--certificate-oidc-issuer" } };
    if (!signer)
        return 0;
    if (after_prefix(origin, LAYOUT_PREFIX))
        return error_refuse(err, "%s is not in a registry, so it has no signature to verify", origin);
    AUTO_STRV struct strv argv = { 0 };
    strv_add(&argv, "cosign");
    strv_add(&argv, "verify");
    TABLE_EACH(option, options)
        if (json_get_str(signer, (*option)[0]))
            strv_add_owned(&argv, xasprintf("%s=%s", (*option)[1], json_get_text(signer, (*option)[0])));
    if (json_get_bool(signer, "noLog"))
        strv_add(&argv, "--insecure-ignore-tlog=true");
    /* By digest, so that what is verified is what will run. */
    strv_add_owned(&argv, xasprintf("%s@%s", origin, digest));

    AUTO_BUF struct buf output = { 0 }, errors = { 0 };
    struct capture capture = { .output = &output, .errors = &errors, .limit = OUTPUT_LIMIT, .timeout_ms = TIMEOUT_MS };
    int status = spawn_capture((const char *const *)argv.items, &capture, err);
    if (status == -ENOENT)
        return error_set(err, status, "verifying a signature needs cosign; install it");
    if (status <= 0)
        return status;
    struct slice said = slice_trim(buf_slice(&errors));
    return error_refuse(err, "cosign does not accept the signature of %s@%s:\n%.*s", origin, digest, SLICE_ARGS(said));
}

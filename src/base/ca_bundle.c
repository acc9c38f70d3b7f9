#include "base/ca_bundle.h"

#include "base/env.h"
#include "base/fs.h"

const char *ca_bundle_of_system(void)
{
    static const char *const bundles[] = {
        "/etc/ssl/certs/ca-certificates.crt",                /* Debian, Ubuntu, Arch */
        "/etc/pki/ca-trust/extracted/pem/tls-ca-bundle.pem", /* Fedora, which has no other name for it since release 44 */
        "/etc/pki/tls/certs/ca-bundle.crt",                  /* older Red Hat systems */
        "/etc/ssl/ca-bundle.pem",                            /* SUSE */
        "/etc/ssl/cert.pem",                                 /* Alpine */
    };
    TABLE_EACH(path, bundles)
        if (access(*path, F_OK) == 0)
            return *path;
    return NULL;
}

const char *ca_bundle_in_use(void)
{
    const char *named = env_nonempty(ENV_SSL_CERT_FILE);
    if (named)
        return named;
    return ca_bundle_of_system();
}

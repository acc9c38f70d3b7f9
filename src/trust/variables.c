#include "trust/variables.h"

#include "trust/paths.h"

#define SET TRUST_BUNDLE_PATH, .names_bundle = true
#define IF_SET .names_bundle = true

const struct trust_variable trust_variables[] = {
    /* OpenSSL and rustls, and so Go, Ruby, PHP, Composer, .NET, uv, httpx, aiohttp, rustup and apk. */
    { "SSL_CERT_FILE", SET },
    { "AWS_CA_BUNDLE", SET },
    { "CARGO_HTTP_CAINFO", SET },
    { "CLOUDSDK_CORE_CUSTOM_CA_CERTS_FILE", SET },
    { "CURL_CA_BUNDLE", SET },
    { "DENO_CERT", SET },
    { "GIT_SSL_CAINFO", SET },
    { "GRPC_DEFAULT_SSL_ROOTS_FILE_PATH", SET },
    { "HEX_CACERTS_PATH", SET },
    { "HTTPLIB2_CA_CERTS", SET },
    { "NIX_SSL_CERT_FILE", SET },
    { "NODE_EXTRA_CA_CERTS", SET }, /* also npm, Yarn, pnpm and Bun */
    { "PERL_LWP_SSL_CA_FILE", SET },
    { "PIP_CERT", SET },
    { "REQUESTS_CA_BUNDLE", SET }, /* also Poetry, conda and az */

    /* Each of these overrides one of the above. */
    { "BUNDLE_SSL_CA_CERT", IF_SET },
    { "COMPOSER_CAFILE", IF_SET },
    { "CONDA_SSL_VERIFY", IF_SET },
    { "HTTPS_CA_FILE", IF_SET },
    { "MAMBA_SSL_VERIFY", IF_SET },
    { "NPM_CONFIG_CAFILE", IF_SET },
    { "npm_config_cafile", IF_SET },
    { "YARN_CAFILE", IF_SET },
    { "YARN_HTTPS_CA_FILE_PATH", IF_SET },

    { "JAVA_TOOL_OPTIONS", "-Djavax.net.ssl.trustStore=" TRUST_KEYSTORE_PATH, " " },
    { "PYTHONPATH", TRUST_PYTHON_FOLDER, ":" },
    /* Playwright's own build of Firefox reads no policies but these. */
    { "PLAYWRIGHT_FIREFOX_POLICIES_JSON", "/etc/firefox/policies/policies.json" },
    { 0 },
};

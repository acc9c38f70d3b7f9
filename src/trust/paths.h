/* Where a sandbox's programs find the proxy's CA and the host's extra roots. */
#pragma once

#define TRUST_CA_PATH "/usr/local/share/ca-certificates/proxy-ca.crt"
/* The image's roots and ours, in one file that is there whatever the image is. */
#define TRUST_BUNDLE_PATH "/etc/ssl/certs/ca-certificates.crt"

/* What init makes for one sandbox alone. No template gets any of it. */
#define INIT_OWN_FOLDER "/etc/kitbox.d"
/* Only the CA and the host's extra roots. */
#define TRUST_ROOTS_PATH INIT_OWN_FOLDER "/roots.pem"
/* Every root, for Java. */
#define TRUST_KEYSTORE_PATH INIT_OWN_FOLDER "/cacerts"
/* The CA and the extra roots, for NSS. */
#define TRUST_NSS_PATH INIT_OWN_FOLDER "/cert9.db"
#define TRUST_PYTHON_FOLDER INIT_OWN_FOLDER "/python"

/* OpenSSL 3.0 takes longer to parse a usual bundle than a sandbox takes to start, so a root is parsed when it is needed. */
#include "proxy/roots.h"

#include <fcntl.h>
#include <openssl/err.h>
#include <openssl/pem.h>

#include "base/alloc.h"
#include "base/ca_bundle.h"
#include "base/env.h"
#include "base/fs.h"

enum {
    BUNDLE_MAX_BYTES = 16 << 20,
    FIELDS_BEFORE_SUBJECT = 4, /* serial number, algorithm, issuer and validity, after an optional version */
    ASN1_FAILED = 0x80,
};

struct root {
    struct root *next;
    X509_NAME *subject;
    unsigned char *der;
    long len;
};

static int bundle_fd = -1;
static struct root *roots;

void roots_open(void)
{
    const char *path = ca_bundle_in_use() ?: X509_get_default_cert_file();
    bundle_fd = open(path, O_RDONLY | O_CLOEXEC);
}

const char *roots_folders(void)
{
    const char *folders = env_get(ENV_SSL_CERT_DIR);
    return folders && *folders ? folders : X509_get_default_cert_dir();
}

static X509_NAME *subject_of(const unsigned char *der, long len)
{
    const unsigned char *end = der + len;
    /* The first two headers are entered: the certificate, and its signed part. */
    for (int field = -2; field < FIELDS_BEFORE_SUBJECT;) {
        long size;
        int tag, class;
        if (ASN1_get_object(&der, &size, &tag, &class, end - der) & ASN1_FAILED)
            return NULL;
        der += field < 0 ? 0 : size;
        field += class != V_ASN1_CONTEXT_SPECIFIC;
    }
    return d2i_X509_NAME(NULL, &der, end - der);
}

static void list_bundle(struct slice text)
{
    BIO *pem = BIO_new_mem_buf(text.data, (int)text.len);
    struct root root = { 0 }, **last = &roots;
    while (pem && PEM_bytes_read_bio(&root.der, &root.len, NULL, PEM_STRING_X509_TRUSTED, pem, NULL, NULL)) {
        root.subject = subject_of(root.der, root.len);
        *last = memcpy(xmalloc(sizeof root), &root, sizeof root);
        last = &(*last)->next;
    }
    BIO_free(pem);
}

/* Several roots may share a name. OpenSSL looks for the others in the store, which also keeps them for next time. */
static int find_in_bundle(X509_LOOKUP *lookup, X509_LOOKUP_TYPE type, const X509_NAME *name, X509_OBJECT *ret)
{
    bool found = false;
    for (const struct root *root = roots; root && type == X509_LU_X509; root = root->next) {
        if (!root->subject || X509_NAME_cmp(root->subject, name) != 0)
            continue;
        const unsigned char *der = root->der;
        X509 *certificate = d2i_X509_AUX(NULL, &der, root->len);
        if (certificate && X509_STORE_add_cert(X509_LOOKUP_get_store(lookup), certificate))
            found = found || X509_OBJECT_set1_X509(ret, certificate);
        X509_free(certificate);
    }
    return found;
}

void roots_attach(X509_STORE *store)
{
    AUTO_BUF struct buf bundle = { 0 };
    if (bundle_fd >= 0 && read_all(bundle_fd, BUNDLE_MAX_BYTES, &bundle) >= 0)
        list_bundle(slice_skip_bom(buf_slice(&bundle)));
    close_fd(&bundle_fd);
    X509_LOOKUP_METHOD *method = X509_LOOKUP_meth_new("bundle");
    if (method && X509_LOOKUP_meth_set_get_by_subject(method, find_in_bundle))
        X509_STORE_add_lookup(store, method);
    X509_STORE_load_path(store, roots_folders());
    ERR_clear_error();
}

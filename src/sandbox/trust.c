#include "sandbox/trust.h"

#include "base/alloc.h"
#include "base/base64.h"
#include "base/ca_bundle.h"
#include "base/env.h"
#include "base/fs.h"
#include "store/ca.h"
#include "trust/nss.h"

#define PEM_BEGIN "-----BEGIN CERTIFICATE-----"
#define PEM_END "-----END CERTIFICATE-----"

enum {
    MAX_BUNDLE_BYTES = 4 << 20,
    MAX_FOLDER_DEPTH = 2,
};

/* Where an administrator puts roots on Debian, Red Hat, SUSE and Arch. */
static const char *const anchor_folders[] = {
    "/usr/local/share/ca-certificates",
    "/etc/pki/ca-trust/source/anchors",
    "/etc/pki/trust/anchors",
    "/etc/ca-certificates/trust-source/anchors",
};

/* Certificates only, as base 64 on one line: such a file may hold a private key too. */
static void add_certificates(const char *pem, struct strv *roots)
{
    while ((pem = strstr(pem, PEM_BEGIN))) {
        AUTO_BUF struct buf text = { 0 };
        for (pem += strlen(PEM_BEGIN); *pem && *pem != '-'; pem++)
            if (*pem > ' ' && *pem <= '~')
                buf_add_char(&text, *pem);
        if (after_prefix(pem, PEM_END))
            strv_add(roots, buf_str(&text));
    }
}

static int add_file(const char *path, struct strv *roots)
{
    AUTO_BUF struct buf pem = { .secret = true };
    int r = read_file_at(AT_FDCWD, path, MAX_BUNDLE_BYTES, &pem);
    if (r == 0)
        add_certificates(buf_str(&pem), roots);
    return r;
}

static void add_folder(const char *folder, int depth, struct strv *roots)
{
    AUTO_STRV struct strv names = { 0 };
    list_dir_at(AT_FDCWD, folder, &names);
    STRV_EACH(name, &names) {
        AUTO_FREE char *path = xasprintf("%s/%s", folder, name);
        /* Debian's tool takes only *.crt, so renaming a file there is a way to stop trusting it. */
        bool is_taken = !path_is_within(folder, anchor_folders[0]) || streq(strrchr(name, '.'), ".crt");
        if (is_taken)
            add_file(path, roots);
        if (depth < MAX_FOLDER_DEPTH)
            add_folder(path, depth + 1, roots);
    }
}

/* The system's own bundle and folder add nothing to the anchors but the public roots, which images have. */
static int add_from_environment(struct strv *roots, struct error *err)
{
    const char *folders = env_text(ENV_SSL_CERT_DIR), *file = env_text(ENV_SSL_CERT_FILE);
    for (struct slice rest = slice_of(folders), part; slice_take_field(&rest, ':', &part);) {
        AUTO_FREE char *folder = slice_dup(part);
        if (!path_is_same_file(folder, "/etc/ssl/certs") && !path_is_same_file(folder, "/etc/pki/tls/certs"))
            add_folder(folder, MAX_FOLDER_DEPTH, roots);
    }
    if (path_is_same_file(file, ca_bundle_of_system() ?: ""))
        return 0;
    int r = *file ? add_file(file, roots) : 0;
    if (r == -EFBIG)
        return error_set(err, r, "SSL_CERT_FILE (%s) passes the limit of %d bytes", file, MAX_BUNDLE_BYTES);
    return r < 0 ? error_code(err, r, "cannot read SSL_CERT_FILE (%s)", file) : 0;
}

int trust_request(int sandbox_dir, json_t **ret, struct error *err)
{
    AUTO_BUF struct buf pem = { 0 };
    AUTO_STRV struct strv ca = { 0 }, extra = { 0 };
    int r = ca_read_certificate(sandbox_dir, &pem, err);
    if (r >= 0)
        r = add_from_environment(&extra, err);
    if (r < 0)
        return r;
    add_certificates(buf_str(&pem), &ca);
    TABLE_EACH(folder, anchor_folders)
        add_folder(*folder, 0, &extra);
    strv_sort_unique(&extra);
    AUTO_JSON json_t *request =
        json_pack("{s:s, s:o}", "ca", ca.len ? ca.items[0] : "", "extra", json_from_strv(&extra));

    AUTO_BUF struct buf nssdb = { 0 };
    strv_add(&extra, json_get_text(request, "ca"));
    r = trust_nss_database(&extra, &nssdb, err);
    if (r < 0)
        return r;
    AUTO_FREE char *encoded = base64_encode(buf_slice(&nssdb));
    json_object_set_new(request, "nssdb", json_string(encoded));
    *ret = take_ptr(&request);
    return 0;
}

void trust_add_public_roots(json_t *request)
{
    AUTO_BUF struct buf bundle = { 0 };
    const char *path = ca_bundle_of_system();
    if (path)
        read_file_at(AT_FDCWD, path, MAX_BUNDLE_BYTES, &bundle);
    json_object_set_new(request, "public", json_string(buf_str(&bundle)) ?: json_string(""));
}

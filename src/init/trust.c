/*
 * The image's own tools (update-ca-certificates, keytool) take a second or are missing, so the files that
 * they would make are edited directly. Each root also goes where those tools look for local roots, so that it
 * is still there after they have run, and reaches a JDK that is installed later.
 *
 * The request is {ca, extra: [...], nssdb, public?}: certificates and their NSS database as base 64, and a whole PEM
 * bundle.
 */
#include "init/trust.h"

#include <stdio.h>
#include <sys/wait.h>

#include "base/alloc.h"
#include "base/base64.h"
#include "base/fs.h"
#include "init/trust_browsers.h"
#include "init/trust_removal.h"
#include "init/trust_settings.h"

#define ANCHOR_FOLDER "/usr/local/share/ca-certificates"
#define HASHED_FOLDER "/etc/ssl/certs"

enum {
    MAX_EQUAL_HASHES = 100,
};

static const char *const other_bundles[] = {
    "/etc/pki/tls/certs/ca-bundle.crt",                  /* Red Hat */
    "/etc/pki/ca-trust/extracted/pem/tls-ca-bundle.pem", /* Red Hat */
    "/etc/ssl/ca-bundle.pem",                            /* SUSE */
    "/etc/ssl/cert.pem",                                 /* Alpine, Arch */
};

static const char *const other_anchor_folders[] = {
    "/etc/pki/ca-trust/source/anchors",          /* Red Hat */
    "/etc/pki/trust/anchors",                    /* SUSE */
    "/etc/ca-certificates/trust-source/anchors", /* Arch */
};

static const char *const shared_keystores[] = {
    "/etc/ssl/certs/java/cacerts",
    "/etc/pki/java/cacerts",
    "/var/lib/ca-certificates/java-cacerts",
};

/* Each folder in one of these may be a JDK with a keystore of its own. */
static const char *const jdk_parents[] = {
    "/usr/lib/jvm", "/usr/java", "/usr/local", "/opt", "/opt/java", "/home/agent/.sdkman/candidates/java",
};

void trust_list_bundles(struct strv *paths)
{
    strv_add(paths, TRUST_BUNDLE_PATH);
    TABLE_EACH(path, other_bundles)
        strv_add(paths, *path);
}

void trust_list_keystores(struct strv *paths)
{
    TABLE_EACH(path, shared_keystores)
        strv_add(paths, *path);
    TABLE_EACH(parent, jdk_parents) {
        AUTO_STRV struct strv names = { 0 };
        list_dir_at(AT_FDCWD, *parent, &names);
        STRV_EACH(name, &names) {
            strv_add_owned(paths, xasprintf("%s/%s/lib/security/cacerts", *parent, name));
            strv_add_owned(paths, xasprintf("%s/%s/jre/lib/security/cacerts", *parent, name));
        }
    }
}

void trust_list_anchor_folders(struct strv *paths)
{
    strv_add(paths, ANCHOR_FOLDER);
    TABLE_EACH(folder, other_anchor_folders)
        strv_add(paths, *folder);
}

int trust_link_by_hash(const struct certificate *certificate, const char *name, const char *anchor)
{
    AUTO_CLOSE int dir = open_dir_at(AT_FDCWD, HASHED_FOLDER);
    if (dir < 0)
        return dir;
    AUTO_FREE char *pem = xasprintf("%s.pem", name);
    if (symlinkat(anchor, dir, pem) < 0 && errno != EEXIST)
        return negative_errno();
    uint32_t hash = 0;
    certificate_subject_hash(buf_slice(&certificate->der), &hash);
    for (int i = 0; i < MAX_EQUAL_HASHES; i++) {
        AUTO_FREE char *link = xasprintf("%08x.%d", hash, i);
        char target[NAME_MAX] = "";
        if (symlinkat(pem, dir, link) == 0)
            return 0;
        if (errno != EEXIST)
            return negative_errno();
        if (readlinkat(dir, link, target, sizeof target - 1) > 0 && streq(target, pem))
            return 0;
    }
    return -EEXIST;
}

static int add_anchor(const struct certificate *certificate, const char *name, struct error *err)
{
    AUTO_FREE char *anchor = xasprintf(ANCHOR_FOLDER "/%s.crt", name);
    int r = store_ensure(anchor, buf_slice(&certificate->pem));
    if (r < 0)
        return error_code(err, r, "cannot write %s", anchor);
    store_report(make_dirs(HASHED_FOLDER, 0755) ?: trust_link_by_hash(certificate, name, anchor), HASHED_FOLDER);
    TABLE_EACH(folder, other_anchor_folders) {
        AUTO_FREE char *path = xasprintf("%s/%s.crt", *folder, name);
        if (access(*folder, F_OK) == 0)
            store_report(store_ensure(path, buf_slice(&certificate->pem)), path);
    }
    return 0;
}

/* By an earlier start. The bundle then holds it, but the `host` workload has lost its anchor, which is in memory. */
static bool was_anchored(const struct certificate *certificate)
{
    AUTO_FREE char *link = xasprintf(HASHED_FOLDER "/%s.pem", certificate->name);
    return faccessat(AT_FDCWD, link, F_OK, AT_SYMLINK_NOFOLLOW) == 0;
}

/* Gives the roots of the first of these that the image has. */
static void update_other_bundles(const struct roots *roots, struct buf *first)
{
    TABLE_EACH(path, other_bundles) {
        AUTO_BUF struct buf bundle = { 0 };
        int r = store_read(*path, &bundle);
        if (r == 0 && first->len == 0)
            buf_add(first, buf_str(&bundle), bundle.len);
        if (r == 0 && roots_extend_bundle(roots, &bundle))
            r = store_write(*path, buf_slice(&bundle));
        store_report(r, *path);
    }
}

static int update_keystore(const char *path, const struct roots *roots)
{
    /* A JDK in a shared folder is the host's, and must not come to trust the sandbox's CA. */
    if (!store_is_on_root(path))
        return -ENOENT;
    AUTO_BUF struct buf store = { 0 }, extended = { 0 };
    int r = store_read(path, &store);
    AUTO_FREE const struct certificate **missing = xcalloc(roots->count, sizeof(void *));
    size_t count = 0;
    for (size_t i = 0; r == 0 && i < roots->count; i++)
        if (!store_contains(&store, &roots->items[i].der))
            missing[count++] = &roots->items[i];
    if (count == 0)
        return r;
    if (!keystore_add(buf_slice(&store), missing, count, &extended))
        return -EMEDIUMTYPE;
    return store_write(path, buf_slice(&extended));
}

/*
 * A JDK that arrives later, or lies in a shared folder, is pointed at TRUST_KEYSTORE_PATH by a variable, which every
 * other JDK obeys too. So that is a link to the image's own keystore, whose roots then still count, as do those that
 * the user adds to it. Only in an image that has none is it made from the bundle.
 */
static void update_keystores(const struct roots *roots, const struct buf *bundle)
{
    AUTO_STRV struct strv paths = { 0 };
    const char *first = NULL;
    trust_list_keystores(&paths);
    STRV_EACH(path, &paths) {
        /* On most distributions every JDK's keystore is a link to the first. */
        if (first && path_is_same_file(path, first))
            continue;
        int r = update_keystore(path, roots);
        store_report(r, path);
        if (r == 0 && !first)
            first = path;
    }
    unlink(TRUST_KEYSTORE_PATH);
    if (first) {
        store_report(symlink(first, TRUST_KEYSTORE_PATH) < 0 ? negative_errno() : 0, TRUST_KEYSTORE_PATH);
        return;
    }
    AUTO_BUF struct buf store = { 0 };
    keystore_from_bundle(buf_slice(bundle), &store);
    store_report(store_write(TRUST_KEYSTORE_PATH, buf_slice(&store)), TRUST_KEYSTORE_PATH);
}

/* Gives the bundle as it then is. */
static int update_bundles(const struct roots *roots, const char *public, struct buf *bundle, struct error *err)
{
    int r = store_read(TRUST_BUNDLE_PATH, bundle);
    if (r == -EFBIG)
        return error_set(err, r, TRUST_BUNDLE_PATH " passes the limit of %d bytes", TRUST_MAX_STORE_BYTES);
    bool is_new = bundle->len == 0;
    update_other_bundles(roots, bundle);
    if (bundle->len == 0 && !public)
        return error_set(err, -ENODATA, "the image has no trusted roots");
    if (bundle->len == 0)
        buf_add_str(bundle, public);

    r = add_anchor(&roots->items[0], "proxy-ca", err);
    for (size_t i = 1; r == 0 && i < roots->count; i++)
        if (is_new || !store_contains(bundle, &roots->items[i].pem) || was_anchored(&roots->items[i]))
            r = add_anchor(&roots->items[i], roots->items[i].name, err);
    if (r < 0)
        return r;
    r = roots_extend_bundle(roots, bundle) || is_new ? store_write(TRUST_BUNDLE_PATH, buf_slice(bundle)) : 0;
    return r < 0 ? error_code(err, r, "cannot write " TRUST_BUNDLE_PATH) : 0;
}

/* The root of a fork comes with the CA of its source, which must not stay trusted, nor reach a template. */
static void remove_former_ca(const struct certificate *ca)
{
    AUTO_ROOTS struct roots former = { 0 };
    roots_add_file(&former, TRUST_ROOTS_PATH);
    if (former.count == 0 || streq(former.items[0].name, ca->name))
        return;
    AUTO_STRV struct strv paths = { 0 };
    trust_list_bundles(&paths);
    trust_list_keystores(&paths);
    STRV_EACH(path, &paths) {
        AUTO_BUF struct buf rest = { 0 };
        if (store_is_on_root(path) && trust_read_without_ca(path, &former.items[0], &rest) && rest.len > 0)
            store_report(store_write(path, buf_slice(&rest)), path);
    }
    AUTO_FREE char *for_firefox = xasprintf(INIT_OWN_FOLDER "/%s.crt", former.items[0].name);
    unlink(for_firefox);
}

static int install_for_libraries(const struct roots *roots, const char *public, struct error *err)
{
    AUTO_BUF struct buf bundle = { 0 }, only_ours = { 0 };
    remove_former_ca(&roots->items[0]);
    int r = update_bundles(roots, public, &bundle, err);
    if (r < 0)
        return r;
    roots_extend_bundle(roots, &only_ours);
    store_report(store_ensure(TRUST_ROOTS_PATH, buf_slice(&only_ours)), TRUST_ROOTS_PATH);
    update_keystores(roots, &bundle);
    return 0;
}

static void install_for_programs(const struct roots *roots, const char *encoded_nssdb)
{
    AUTO_BUF struct buf nssdb = { 0 };
    base64_decode(slice_of(encoded_nssdb), &nssdb);
    browsers_install(roots, buf_slice(&nssdb));
    trust_settings_install();
}

int trust_install(const json_t *request, struct error *err)
{
    AUTO_ROOTS struct roots roots = { 0 };
    if (!roots_add(&roots, slice_of(json_get_text(request, "ca"))))
        return error_set(err, -EBADMSG, "the sandbox's CA is not a certificate");
    JSON_EACH(extra, json_object_get(request, "extra"))
        roots_add(&roots, slice_of(json_string_value(extra) ?: ""));

    /* Every start waits for this. The two halves share no file, so a child does one of them. */
    pid_t child = fork();
    if (child <= 0)
        install_for_programs(&roots, json_get_text(request, "nssdb"));
    if (child == 0)
        _exit(0);
    int r = install_for_libraries(&roots, json_get_str(request, "public"), err);
    if (child > 0)
        waitpid(child, NULL, 0);
    return r;
}

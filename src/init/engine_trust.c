/*
 * To mount a bundle over the image's would be simpler, but update-ca-certificates and package managers must be able to
 * replace that file. So the files themselves are changed, and changed back. The CA also lies in the folder for local
 * roots meanwhile, so that it is in a bundle or keystore that the container makes or installs.
 */
#include "init/engine_trust.h"

#include <ftw.h>

#include "base/alloc.h"
#include "base/fs.h"
#include "init/trust.h"
#include "init/trust_browsers.h"
#include "init/trust_files.h"
#include "init/trust_removal.h"
#include "init/user.h"
#include "trust/variables.h"

#define ANCHOR_NAME "kitbox-sandbox-ca"
#define LOCAL_SHARE "/usr/local/share"
#define LOCAL_ROOTS LOCAL_SHARE "/ca-certificates"

/* Where the distributions' tools put what they make of the local roots. */
static const char *const generated_folders[] = { "/etc/ssl", "/etc/pki", "/etc/ca-certificates",
                                                 "/var/lib/ca-certificates" };

/* Static, since nftw() passes its callback nothing. */
static struct roots ca;

static bool exists_in(int root, const char *path)
{
    AUTO_CLOSE int fd = open_in_root(root, path, O_PATH, 0);
    return fd >= 0;
}

/* Only an image that has NSS can have Chromium. */
static json_t *plan_for_browsers(int root, const json_t *process)
{
    static const char *const libraries[] = { "/usr/lib/x86_64-linux-gnu/libnss3.so",
                                             "/usr/lib/aarch64-linux-gnu/libnss3.so", "/usr/lib64/libnss3.so",
                                             "/usr/lib/libnss3.so" };
    const json_t *user = json_object_get(process, "user");
    AUTO_FREE char *spec = xasprintf("%u:%u", (uid_t)json_get_int(user, "uid"), (gid_t)json_get_int(user, "gid"));
    const char *home = NULL;
    JSON_EACH(setting, json_object_get(process, "env"))
        home = after_prefix(json_string_value(setting) ?: "", "HOME=") ?: home;
    TABLE_EACH(library, libraries)
        if (exists_in(root, *library))
            return json_pack("{s:s, s:s*}", "user", spec, "home", home);
    return NULL;
}

json_t *container_plan_loan(const char *root, const json_t *process)
{
    const json_t *env = json_object_get(process, "env");
    json_t *bundles = json_array();
    TRUST_VARIABLES_EACH(variable)
    {
        AUTO_FREE char *start = xasprintf("%s=", variable->name);
        JSON_EACH(setting, env) {
            const char *path = after_prefix(json_string_value(setting) ?: "", start);
            if (variable->names_bundle && path && path[0] == '/')
                json_array_append_new(bundles, json_string(path));
        }
    }
    AUTO_CLOSE int dir = open_dir_at(AT_FDCWD, root);
    bool makes_folder = exists_in(dir, LOCAL_SHARE) && !exists_in(dir, LOCAL_ROOTS);
    return json_pack("{s:s, s:o, s:b, s:o*}", "root", root, "bundles", bundles, "makesFolder", makes_folder, "browser",
                     plan_for_browsers(dir, process));
}

static int enter(const json_t *loan)
{
    int r = roots_add_file(&ca, TRUST_CA_PATH);
    if (r < 0 || ca.count == 0)
        return r ?: -EBADMSG;
    umask(022);
    return chroot(json_get_text(loan, "root")) < 0 || chdir("/") < 0 ? negative_errno() : 0;
}

/* It keeps its owner, mode and time, so that once it is changed back an image shows no difference. */
static int rewrite(const char *path, const struct buf *contents)
{
    AUTO_CLOSE int fd = open(path, O_WRONLY | O_NONBLOCK | O_CLOEXEC);
    struct stat st;
    if (fd < 0 || fstat(fd, &st) < 0)
        return negative_errno();
    int r = write_all(fd, contents->data, contents->len);
    const struct timespec times[] = { st.st_atim, st.st_mtim };
    if (r == 0 && (ftruncate(fd, (off_t)contents->len) < 0 || futimens(fd, times) < 0))
        return negative_errno();
    return r;
}

static void extend_bundle(const char *path)
{
    AUTO_BUF struct buf bundle = { 0 };
    if (store_read(path, &bundle) == 0 && roots_extend_bundle(&ca, &bundle))
        store_report(rewrite(path, &bundle), path);
}

static void extend_keystore(const char *path)
{
    AUTO_BUF struct buf store = { 0 }, extended = { 0 };
    const struct certificate *added = ca.items;
    if (store_read(path, &store) == 0 && !store_contains(&store, &added->der) &&
        keystore_add(buf_slice(&store), &added, 1, &extended))
        store_report(rewrite(path, &extended), path);
}

static void list_bundles(const json_t *loan, struct strv *paths)
{
    trust_list_bundles(paths);
    json_to_strv(json_object_get(loan, "bundles"), paths);
}

/* Returns the home of the container's user, or null. There is no way back to root. */
static char *become_browser_user(const json_t *browser)
{
    AUTO_ACCOUNT struct account user = { 0 };
    AUTO_ERROR struct error ignored = { 0 };
    if (user_find(json_get_text(browser, "user"), &user, &ignored) < 0 || user_become(&user, &ignored) < 0)
        return NULL;
    return xstrdup(json_get_str(browser, "home") ?: user.home);
}

int container_lend_ca(const json_t *loan)
{
    const json_t *browser = json_object_get(loan, "browser");
    AUTO_BUF struct buf nssdb = { 0 };
    int r = browser ? store_read(TRUST_NSS_PATH, &nssdb) : 0;
    if (r == 0)
        r = enter(loan);
    if (r < 0)
        return r;
    AUTO_STRV struct strv bundles = { 0 }, keystores = { 0 }, folders = { 0 };
    list_bundles(loan, &bundles);
    STRV_EACH(path, &bundles)
        extend_bundle(path);
    trust_list_keystores(&keystores);
    STRV_EACH(path, &keystores)
        extend_keystore(path);

    if (json_get_bool(loan, "makesFolder"))
        mkdir(LOCAL_ROOTS, 0755);
    trust_list_anchor_folders(&folders);
    STRV_EACH(folder, &folders) {
        AUTO_FREE char *anchor = path_join(folder, ANCHOR_NAME ".crt");
        if (access(folder, F_OK) == 0 && store_ensure(anchor, buf_slice(&ca.items->pem)) == 0)
            store_report(trust_link_by_hash(ca.items, ANCHOR_NAME, anchor), anchor);
    }
    r = browser ? store_write(TRUST_NSS_PATH, buf_slice(&nssdb)) : 0;
    AUTO_FREE char *home = browser && r == 0 ? become_browser_user(browser) : NULL;
    if (home)
        browsers_attach_home(home, NULL, NULL);
    return r;
}

static int clean_generated(const char *path, const struct stat *st, UNUSED int type, UNUSED struct FTW *place)
{
    char target[PATH_MAX] = "";
    AUTO_BUF struct buf rest = { 0 };
    int r = 0;
    if (S_ISLNK(st->st_mode) && readlink(path, target, sizeof target - 1) > 0 && strstr(target, ANCHOR_NAME))
        r = unlink(path);
    else if (S_ISREG(st->st_mode) && trust_read_without_ca(path, ca.items, &rest))
        r = rest.len > 0 ? rewrite(path, &rest) : unlink(path);
    return r < 0;
}

static int clean_bundle(const char *path)
{
    AUTO_BUF struct buf bundle = { 0 }, rest = { 0 };
    if (store_read(path, &bundle) < 0 || !bundle_remove(buf_slice(&bundle), buf_slice(&ca.items->der), &rest))
        return 0;
    return rewrite(path, &rest);
}

static int clean_keystore(const char *path)
{
    AUTO_BUF struct buf rest = { 0 };
    return trust_read_without_ca(path, ca.items, &rest) && rest.len > 0 ? rewrite(path, &rest) : 0;
}

int container_take_back_ca(const json_t *loan)
{
    int r = enter(loan);
    if (r < 0)
        return r;
    AUTO_STRV struct strv bundles = { 0 }, keystores = { 0 }, folders = { 0 };
    bool failed = false;
    trust_list_anchor_folders(&folders);
    STRV_EACH(folder, &folders) {
        AUTO_FREE char *anchor = path_join(folder, ANCHOR_NAME ".crt");
        unlink(anchor);
    }
    /* The package that has this tool would have made the folder, had it not been there. */
    if (json_get_bool(loan, "makesFolder") && access("/usr/sbin/update-ca-certificates", F_OK) < 0)
        rmdir(LOCAL_ROOTS);
    list_bundles(loan, &bundles);
    STRV_EACH(path, &bundles)
        failed |= clean_bundle(path) < 0;
    trust_list_keystores(&keystores);
    STRV_EACH(path, &keystores)
        failed |= clean_keystore(path) < 0;
    TABLE_EACH(folder, generated_folders)
        failed |= nftw(*folder, clean_generated, 16, FTW_PHYS) > 0;

    const json_t *browser = json_object_get(loan, "browser");
    if (browser && unlink(TRUST_NSS_PATH) == 0)
        rmdir(INIT_OWN_FOLDER);
    AUTO_FREE char *home = browser ? become_browser_user(browser) : NULL;
    if (home)
        browsers_detach_home(home);
    return failed ? -EIO : 0;
}

#include "planner/folder.h"

#include <libgen.h>

#include "base/alloc.h"
#include "base/fs.h"
#include "base/text.h"
#include "kit/capability.h"
#include "kit/requests.h"
#include "workspace/hide.h"

/* In order of preference. The last is the comment form. */
static const char *const extensions[] = { ".yaml", ".yml", ".json", ".dockerfile" };

static bool ends_with(const char *text, const char *end)
{
    return strlen(text) >= strlen(end) && streq(text + strlen(text) - strlen(end), end);
}

char *folder_stem(const char *file)
{
    const char *slash = strrchr(file, '/');
    const char *name = slash ? slash + 1 : file;
    const char *dot = strrchr(name, '.');
    if (!dot || dot == name)
        return xstrdup(name);
    return xstrndup(name, (size_t)(dot - name));
}

static bool looks_like_descriptor(int dir, const char *name)
{
    AUTO_BUF struct buf text = { 0 };
    struct stat status;
    if (fstatat(dir, name, &status, 0) < 0 || !S_ISREG(status.st_mode))
        return false;
    int r = read_file_at(dir, name, KIT_SIZE_LIMIT, &text);
    return r == -EFBIG || (r == 0 && strstr(buf_str(&text), "schemaVersion"));
}

static char *find_by_name(const struct strv *names, const char *folder)
{
    AUTO_FREE char *real = realpath(folder, NULL);
    const char *stems[] = { real ? strrchr(real, '/') + 1 : "kit", "kit" };
    for (size_t i = 0; i + 1 < ARRAY_LEN(extensions); i++)
        TABLE_EACH(stem, stems) {
            AUTO_FREE char *name = xasprintf("%s%s", *stem, extensions[i]);
            if (strv_contains(names, name))
                return take_ptr(&name);
        }
    return NULL;
}

int folder_find_descriptor(const char *folder, char **ret_name, struct error *err)
{
    AUTO_STRV struct strv names = { 0 };
    AUTO_CLOSE int dir = open_dir_at(AT_FDCWD, folder);
    if (dir < 0)
        return error_code(err, dir, "cannot read %s", folder);
    int r = list_dir_at(dir, ".", &names);
    if (r < 0)
        return error_code(err, r, "cannot read %s", folder);
    *ret_name = find_by_name(&names, folder);
    if (*ret_name)
        return 0;

    AUTO_STRV struct strv found = { 0 };
    STRV_EACH(name, &names) {
        bool fits = streq(name, "Dockerfile");
        TABLE_EACH(extension, extensions)
            fits |= ends_with(name, *extension);
        if (fits && looks_like_descriptor(dir, name))
            strv_add(&found, name);
    }
    AUTO_FREE char *all = strv_join(&found, ", ");
    if (found.len == 0)
        return error_set(err, -ENOENT, "%s holds no Kit descriptor; name it after the folder, or kit.yaml", folder);
    if (found.len > 1)
        return error_set(err, -EINVAL, "%s holds several descriptors (%s); name the file that you mean", folder, all);
    *ret_name = take_ptr(&all);
    return 0;
}

int folder_open(const char *file)
{
    AUTO_FREE char *copy = xstrdup(file);
    return open_dir_at(AT_FDCWD, dirname(copy));
}

static char *recipe_beside(const char *file, const struct kit *kit)
{
    AUTO_CLOSE int dir = folder_open(file);
    AUTO_FREE char *stem = folder_stem(file);
    AUTO_FREE char *name = xasprintf("%s.dockerfile", stem);
    if (kit->in_comment || faccessat(dir, name, F_OK, 0) < 0)
        return NULL;
    return take_ptr(&name);
}

bool folder_has_recipe(const char *file, const struct kit *kit)
{
    AUTO_FREE char *beside = recipe_beside(file, kit);
    return beside || kit->in_comment || json_object_get(kit->descriptor, "build") ||
           json_object_get(kit->descriptor, "dockerfile") || json_object_get(kit->descriptor, "kits");
}

/*
 * Whether --hide keeps the file from the sandbox. A sandbox that can edit a Kit's descriptor could name such a file as its
 * contentFile, and would then be handed the text. In doubt, it is hidden.
 */
static bool is_hidden(int file, const struct settings *settings)
{
    AUTO_STRV struct strv folders = { 0 }, found = { 0 }, unmatched = { 0 };
    if (!settings || settings->hide.len == 0)
        return false;
    LIST_EACH(workspace, &settings->workspaces)
        strv_add(&folders, workspace->path);
    AUTO_ERROR struct error ignored = { 0 };
    AUTO_FREE char *real = realpath(FD_PATH(file), NULL);
    if (!real || hide_find(&settings->hide, &folders, &found, &unmatched, &ignored) < 0)
        return true;
    STRV_EACH(match, &found) {
        AUTO_FREE char *target = path_resolve(match);
        if (path_is_within(real, target))
            return true;
    }
    return false;
}

/* Links resolve within the folder, so that a Kit cannot carry one of the user's files into a sandbox. */
static int read_inside(int dir, const char *path, const struct settings *settings, struct buf *out)
{
    AUTO_CLOSE int fd = open_in_root(dir, path, O_RDONLY | O_NONBLOCK | O_CLOEXEC, 0);
    struct stat status;
    if (fd < 0)
        return fd;
    if (fstat(fd, &status) < 0 || !S_ISREG(status.st_mode))
        return -EINVAL;
    if (is_hidden(fd, settings))
        return -EKEYREJECTED;
    return read_all(fd, KIT_SIZE_LIMIT, out);
}

static const char *why_unreadable(int code)
{
    switch (code) {
    case -EFBIG:
        return "it is over the size limit of 512 KiB";
    case -EINVAL:
        return "it is not a regular file";
    case -EKEYREJECTED:
        return "--hide keeps it from the sandbox";
    case -ENOENT:
        return "there is no such file inside the Kit's folder";
    default:
        return strerror(-code);
    }
}

int folder_read_recipe(const char *file, const struct kit *kit, char **ret, struct error *err)
{
    const char *own = kit->in_comment ? kit->text : json_get_str(kit->descriptor, "build");
    AUTO_FREE char *beside = recipe_beside(file, kit);
    const char *name = json_get_str(kit->descriptor, "dockerfile") ?: beside;
    *ret = own ? xstrdup(own) : NULL;
    if (own || !name)
        return 0;
    AUTO_CLOSE int dir = folder_open(file);
    AUTO_BUF struct buf text = { 0 };
    int r = read_inside(dir, name, NULL, &text);
    if (r < 0)
        return error_set(err, r, "cannot read %s, the recipe of %s: %s", name, file, why_unreadable(r));
    if (!text_is_utf8(buf_slice(&text)) || strlen(buf_str(&text)) != text.len)
        return error_set(err, -EINVAL, "%s, the recipe of %s, is not text; save it as UTF-8", name, file);
    /* A byte order mark and CRLF line ends are dropped, so that the digest does not depend on the editor. */
    AUTO_BUF struct buf clean = { 0 };
    for (const char *c = slice_skip_bom(buf_slice(&text)).data; *c; c++)
        if (c[0] != '\r' || c[1] != '\n')
            buf_add_char(&clean, *c);
    *ret = buf_take(&clean);
    return 0;
}

static void read_body(struct check *c, int dir, const json_t *request, const struct settings *settings, json_t *files)
{
    const char *path = json_get_str(json_object_get(request, "config"), "contentFile");
    if (!path || has_reference(path) || json_object_get(files, path) ||
        !streq(json_get_str(request, "type"), SANDBOX_TYPE("agent-context@1")))
        return;
    AUTO_FREE char *clean = path_cleaned(path);
    AUTO_BUF struct buf text = { 0 };
    bool leaves_folder = clean[0] == '/' || after_prefix(clean, "../");
    int r = leaves_folder ? -ENOENT : read_inside(dir, path, settings, &text);
    struct slice body = slice_skip_bom(buf_slice(&text));
    if (r < 0)
        check_fail_request(c, request, "config.contentFile", "cannot read %s: %s", path, why_unreadable(r));
    else if (!text_is_utf8(body) || strlen(body.data) != body.len)
        check_fail_request(c, request, "config.contentFile", "%s is not UTF-8 text", path);
    else
        json_object_set_new(files, path, json_string(body.data));
}

static void check_recipe(struct check *c, int dir, const char *file, const struct member *member)
{
    const char *named = json_string_value(member_field(member, "dockerfile"));
    AUTO_FREE char *beside = recipe_beside(file, &member->kit);
    AUTO_BUF struct buf text = { 0 };
    int r = named && !has_reference(named) ? read_inside(dir, named, NULL, &text) : 0;
    if (r < 0 && r != -EFBIG)
        check_fail(c, "dockerfile", "cannot read %s: %s", named, why_unreadable(r));
    if (beside && (member_field(member, "build") || member_field(member, "kits")))
        check_fail(c, member_field(member, "build") ? "build" : "kits", "%s is a second recipe, and a Kit has one",
                   beside);
    if (member_is_workload(member) && !folder_has_recipe(file, &member->kit))
        check_fail(c, "kind", "a workload needs content: a recipe beside it, build, dockerfile or kits");
}

int folder_read_files(const char *file, bool strict, const struct settings *settings, struct member *member,
                      struct error *err)
{
    AUTO_CLOSE int dir = folder_open(file);
    if (dir < 0 && strict)
        return error_code(err, dir, "cannot open the folder of %s", file);
    AUTO_CHECK struct check c = { 0 };
    check_recipe(&c, dir, file, member);
    member->files = json_object();
    AUTO_JSON json_t *requests = requests_of(member_field(member, "capabilities"));
    JSON_EACH(request, requests)
        read_body(&c, dir, request, settings, member->files);
    return strict ? kit_conclude(&member->kit, &c, err) : 0;
}

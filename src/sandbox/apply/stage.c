#include "sandbox/apply/stage.h"

#include <limits.h>
#include <sys/sendfile.h>
#include <sys/statvfs.h>

#include "base/alloc.h"
#include "base/fs.h"
#include "sandbox/clone/contents.h"

enum {
    SHA256_DIGITS = 64,
    SPARED_BYTES = 16 << 20,
    EMPTY_PACK_BYTES = 12 + 32, /* at most: a header and a checksum */
};

#define OUTGOING_FILE "outgoing.pack"

void stage_free(struct stage *stage)
{
    free(stage->path);
    buf_free(&stage->known);
}

const char *stage_empty_tree(const struct stage *stage)
{
    return stage->is_sha256 ? "6ef19b41225c5369f1c104d45d8d85efa9b057b53b14b4b9b939dd74decc5321"
                            : "4b825dc642cb6eb9a060e54bf8d69288fbee4904";
}

int stage_open_source(const struct private_views *views, const char *path, const char *to, uint64_t *ret_size,
                      struct error *err)
{
    AUTO_CLOSE int file = git_open_in_view(views, path, O_RDONLY);
    struct stat st;
    if (file < 0 || fstat(file, &st) < 0)
        return error_code(err, file < 0 ? file : negative_errno(), "cannot read the sandbox's %s", path);
    if (!S_ISREG(st.st_mode))
        return error_set(err, -EINVAL, "the sandbox's %s is no regular file", path);
    struct statvfs disk;
    if (statvfs(to, &disk) == 0 && (uint64_t)st.st_size + SPARED_BYTES > (uint64_t)disk.f_bavail * disk.f_frsize)
        return error_code(err, -ENOSPC, "cannot copy the sandbox's %s to %s", path, to);
    *ret_size = (uint64_t)st.st_size;
    return take_fd(&file);
}

void stage_list_source(const struct private_views *views, const char *path, struct strv *names)
{
    AUTO_CLOSE int folder = git_open_in_view(views, path, O_PATH | O_DIRECTORY);
    if (folder >= 0)
        list_dir_at(folder, ".", names);
}

int stage_read_types(const struct stage *stage, const struct buf *ids, json_t **ret, struct error *err)
{
    AUTO_BUF struct buf listing = { 0 };
    int r = git_run(stage_place(stage), ARGV("cat-file", "--buffer", "--batch-check=%(objectname) %(objecttype)"),
                    (struct git_call){ .input = buf_slice(ids), .output = &listing }, err);
    if (r < 0)
        return r;
    *ret = json_object();
    for (struct slice rest = buf_slice(&listing), type, id; slice_take_field(&rest, '\n', &type);)
        if (slice_take_field(&type, ' ', &id) && !slice_is(type, "missing"))
            json_set_slice(*ret, id, json_stringn(type.data, type.len));
    return 0;
}

static void list_loose(const struct private_views *views, const struct news *news, struct buf *ids)
{
    AUTO_FREE char *objects = path_join(news->git_dir, "objects");
    AUTO_STRV struct strv prefixes = { 0 };
    stage_list_source(views, objects, &prefixes);
    STRV_EACH(prefix, &prefixes) {
        AUTO_FREE char *path = path_join(objects, prefix);
        AUTO_STRV struct strv names = { 0 };
        if (strlen(prefix) == 2)
            stage_list_source(views, path, &names);
        STRV_EACH(name, &names) {
            AUTO_FREE char *id = xasprintf("%s%s", prefix, name);
            if (clone_is_object_id(id))
                buf_printf(ids, "%s\n", id);
        }
    }
}

static int copy_object(const struct stage *stage, const struct news *news, const char *id, struct error *err)
{
    AUTO_FREE char *from = xasprintf("%s/objects/%.2s/%s", news->git_dir, id, id + 2);
    uint64_t left;
    AUTO_CLOSE int in = stage_open_source(stage->views, from, stage->path, &left, err);
    if (in < 0)
        return in;
    AUTO_FREE char *folder = xasprintf("%s/objects/%.2s", stage->path, id), *to = path_join(folder, id + 2);
    if (mkdir(folder, 0700) < 0 && errno != EEXIST)
        return error_errno(err, "cannot make %s", folder);
    AUTO_CLOSE int out = open(to, O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0400);
    if (out < 0)
        return error_errno(err, "cannot make %s", to);
    while (left > 0) {
        ssize_t n = sendfile(out, in, NULL, MIN(left, INT_MAX));
        if (n <= 0)
            return error_code(err, n < 0 ? negative_errno() : -EPIPE, "cannot copy the object %s", id);
        left -= (uint64_t)n;
    }
    return 0;
}

/* An object that the host has is never taken from the sandbox, which may keep anything under that name. */
static int copy_loose(const struct stage *stage, const struct news *news, struct error *err)
{
    AUTO_BUF struct buf ids = { 0 };
    list_loose(stage->views, news, &ids);
    AUTO_JSON json_t *present = NULL;
    int r = stage_read_types(stage, &ids, &present, err);
    for (struct slice rest = buf_slice(&ids), line; r >= 0 && slice_take_field(&rest, '\n', &line);) {
        AUTO_FREE char *id = slice_dup(line);
        if (!json_object_get(present, id))
            r = copy_object(stage, news, id, err);
    }
    return r;
}

static int copy_packs(const struct stage *stage, const struct news *news, const char *host_objects, struct error *err)
{
    AUTO_FREE char *folder = path_join(news->git_dir, "objects/pack");
    AUTO_STRV struct strv names = { 0 };
    stage_list_source(stage->views, folder, &names);
    STRV_EACH(name, &names) {
        /* A pack is whole once it has an index. */
        const char *suffix = strrchr(name, '.');
        if (!streq(suffix, ".idx") || name[0] == '.')
            continue;
        AUTO_FREE char *on_host = host_objects ? xasprintf("%s/pack/%s", host_objects, name) : NULL;
        if (on_host && access(on_host, F_OK) == 0)
            continue;
        AUTO_FREE char *path = xasprintf("%s/%.*s.pack", folder, (int)(suffix - name), name);
        uint64_t size;
        AUTO_CLOSE int pack = stage_open_source(stage->views, path, stage->path, &size, err);
        if (pack < 0)
            return pack;
        int r =
            git_run(stage_place(stage), ARGV("index-pack", "--stdin"), (struct git_call){ .input_file = pack }, err);
        if (r < 0)
            return error_wrap(err, r, "cannot read the sandbox's %s", path);
    }
    return 0;
}

static int write_part(const struct stage *stage, const char *name, const struct buf *text, struct error *err)
{
    AUTO_FREE char *path = path_join(stage->path, name);
    int r = text->len > 0 ? replace_file_at(AT_FDCWD, path, buf_slice(text), 0600, false) : 0;
    return r < 0 ? error_code(err, r, "cannot write %s", path) : 0;
}

/* History ends where the host's does. Only a repository that the host gets whole takes the sandbox's word for that. */
static int write_shallow(const struct stage *stage, const struct news *news, const char *host_common, struct error *err)
{
    AUTO_BUF struct buf ids = { 0 };
    AUTO_FREE char *hosts = host_common ? path_join(host_common, "shallow") : NULL;
    if (hosts)
        read_file_at(AT_FDCWD, hosts, CLONE_OUTPUT_LIMIT, &ids);
    if (ids.len == 0 && json_object_size(news->host_refs) == 0)
        JSON_EACH_KEY(id, value, json_object_get(news->now, "shallow"))
            buf_printf(&ids, "%s\n", id);
    return write_part(stage, "shallow", &ids, err);
}

static bool uses_sha256(const struct news *news)
{
    const json_t *refs = json_object_size(news->host_refs) > 0 ? news->host_refs : news->refs;
    const char *id = json_string_value(json_object_iter_value(json_object_iter((json_t *)refs)));
    return strlen(id ?: json_object_iter_key(json_object_iter(news->commits)) ?: "") == SHA256_DIGITS;
}

static int borrow_objects(const struct stage *stage, const char *objects, struct error *err)
{
    /* The list of other stores has one on each line, and a path may hold a newline. */
    AUTO_FREE char *link = path_join(stage->path, "hosts-objects");
    if (symlink(objects, link) < 0)
        return error_errno(err, "cannot make %s", link);
    AUTO_BUF struct buf line = { 0 };
    buf_add_str(&line, "../hosts-objects\n");
    return write_part(stage, "objects/info/alternates", &line, err);
}

int stage_make(struct stage *stage, const char *path, const struct news *news, struct error *err)
{
    stage->path = xstrdup(path);
    stage->is_sha256 = uses_sha256(news);
    JSON_EACH_KEY(name, id, news->host_refs)
        buf_printf(&stage->known, "^%s\n", json_string_value(id));
    const char *format = stage->is_sha256 ? "--object-format=sha256" : "--object-format=sha1";
    int r = git_run(stage_place(stage), ARGV("init", "--quiet", "--bare", "--template=", format),
                    (struct git_call){ 0 }, err);
    if (r < 0)
        return r;

    AUTO_FREE char *common = NULL, *objects = NULL;
    if (news->host_has_it) {
        r = git_run_for_line(news_host(news), ARGV("rev-parse", "--path-format=absolute", "--git-common-dir"),
                             slice_of(""), &common, err);
        if (r < 0)
            return r;
        objects = path_join(common, "objects");
        r = borrow_objects(stage, objects, err);
        if (r < 0)
            return r;
    }
    r = write_shallow(stage, news, common, err);
    if (r < 0)
        return r;
    r = copy_packs(stage, news, objects, err);
    if (r < 0)
        return r;
    return copy_loose(stage, news, err);
}

int stage_is_ancestor(const struct stage *stage, const char *older, const char *newer, struct error *err)
{
    int r = git_run(stage_place(stage), ARGV("merge-base", "--is-ancestor", older, newer),
                    (struct git_call){ .status_is_answer = true }, err);
    return r < 0 ? r : r == 0;
}

static int count_except(const struct stage *stage, struct slice excluded, const char *id, struct error *err)
{
    AUTO_FREE char *count = NULL;
    int r = git_run_for_line(stage_place(stage), ARGV("rev-list", "--count", "--stdin", id), excluded, &count, err);
    uint64_t number = 0;
    if (r >= 0)
        slice_to_uint(slice_of(count), INT_MAX, &number);
    return r < 0 ? r : (int)number;
}

int stage_count_new(const struct stage *stage, const char *id, struct error *err)
{
    return count_except(stage, buf_slice(&stage->known), id, err);
}

int stage_count_after(const struct stage *stage, const char *older, const char *id, struct error *err)
{
    AUTO_FREE char *excluded = older ? xasprintf("^%s\n", older) : NULL;
    return count_except(stage, slice_of(excluded ?: ""), id, err);
}

int stage_pack(const struct stage *stage, const struct buf *ids, struct error *err)
{
    AUTO_FREE char *path = path_join(stage->path, OUTGOING_FILE);
    AUTO_CLOSE int pack = open(path, O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0600);
    if (pack < 0)
        return error_errno(err, "cannot make %s", path);
    AUTO_FREE char *input = xasprintf("%s%s", buf_str(ids), buf_str(&stage->known));
    return git_run(stage_place(stage), ARGV("pack-objects", "--quiet", "--revs", "--delta-base-offset", "--stdout"),
                   (struct git_call){ .input = slice_of(input), .output_file = pack }, err);
}

int stage_deliver(const struct stage *stage, const struct news *news, struct error *err)
{
    AUTO_FREE char *path = path_join(stage->path, OUTGOING_FILE);
    AUTO_CLOSE int pack = open(path, O_RDONLY | O_CLOEXEC);
    struct stat st;
    if (pack < 0 || fstat(pack, &st) < 0)
        return error_errno(err, "cannot read %s", path);
    if (st.st_size <= EMPTY_PACK_BYTES)
        return 0;
    return git_run(news_host(news), ARGV("index-pack", "--stdin", "--strict"), (struct git_call){ .input_file = pack },
                   err);
}

/*
 * To the host's git the clone is a remote like any other, whose server runs in the sandbox. Commits are asked for by
 * id, because some have no name there. In the user's repositories nothing lands where git would act on it, such as
 * refs/tags/ or refs/replace/.
 */
#include "sandbox/clone/refs.h"

#include <ctype.h>

#include "base/alloc.h"
#include "base/digest.h"
#include "base/fs.h"
#include "sandbox/clone/contents.h"
#include "sandbox/clone/git.h"
#include "sandbox/clone/transport.h"

enum {
    SHA256_DIGITS = 64,
    READABLE_NAME_BYTES = 40,
    LINES_SHOWN = 20,
};

/* A submodule is known by its path, and by its folder in .git once it is deinitialised. */
static void add_submodules(json_t *targets, const char *folder, const char *path_prefix, const char *git_dir)
{
    AUTO_JSON json_t *submodules = clone_list_submodules(folder, folder);
    JSON_EACH(submodule, submodules) {
        if (!json_get_bool(submodule, "checkedOut") || json_object_size(targets) > (size_t)2 * CLONE_MAX_REPOSITORIES)
            continue;
        const char *path = json_get_text(submodule, "path");
        AUTO_FREE char *below = path_join(folder, path), *label = xasprintf("%s%s", path_prefix, path);
        AUTO_FREE char *its_git_dir = xasprintf("%s/modules/%s", git_dir, json_get_text(submodule, "name"));
        AUTO_FREE char *its_prefix = xasprintf("%s/", label);
        json_object_set_new(targets, label, json_string_nocheck(below));
        json_object_set_new(targets, its_git_dir, json_string_nocheck(below));
        add_submodules(targets, below, its_prefix, its_git_dir);
    }
}

json_t *clone_list_targets(const char *original)
{
    json_t *targets = json_pack("{s:o}", ".", json_string_nocheck(original));
    add_submodules(targets, original, "", ".git");
    return targets;
}

/* The sandbox chose the label, so only some letters of it go into a folder's name. */
static char *spare_name(const char *label)
{
    AUTO_FREE char *readable = xstrndup(basename(label), READABLE_NAME_BYTES), *digest = digest_of(slice_of(label));
    for (char *c = readable; *c; c++)
        *c = isalnum((unsigned char)*c) ? *c : '_';
    return xasprintf("%s-%.16s", readable, digest_hex(digest));
}

int clone_find_target(const struct sandbox *sandbox, const json_t *targets, const json_t *repository,
                      struct clone_target *ret, struct error *err)
{
    const char *label = json_get_text(repository, "label"), *known = json_get_str(targets, label);
    if (known) {
        *ret = (struct clone_target){ xstrdup(known) };
        return 0;
    }
    const char *original = json_get_text(targets, ".");
    AUTO_FREE char *common = clone_common_dir(original), *name = spare_name(label);
    if (!common)
        return error_set(err, -ENOENT, "%s is no git repository any more", original);
    *ret = (struct clone_target){ xasprintf("%s/modules/sandbox-%s/%s", common, sandbox->name, name), true };
    return 0;
}

/* Not every use of dots that a name may have is valid in a ref. */
char *clone_ref_prefix(const char *before, const struct sandbox *sandbox)
{
    char *prefix = xasprintf("%s%s/", before, sandbox->name);
    if (strstr(prefix, "..") || strstr(prefix, ".lock/"))
        for (char *dot; (dot = strchr(prefix, '.'));)
            *dot = '_';
    return prefix;
}

/* {name: id}, which is empty for a repository that does not exist yet. */
static int read_refs(const struct clone_target *target, json_t **ret, struct error *err)
{
    AUTO_BUF struct buf listing = { 0 };
    if (target->is_spare && access(target->path, F_OK) < 0) {
        *ret = json_object();
        return 0;
    }
    int r = clone_run(GIT(target->path, "for-each-ref", "--format=%(objectname) %(refname)"),
                      (struct capture){ .output = &listing }, err);
    if (r < 0)
        return r;
    *ret = json_object();
    for (struct slice rest = buf_slice(&listing), line, id; slice_take_field(&rest, '\n', &line);) {
        if (!slice_take_field(&line, ' ', &id))
            continue;
        AUTO_FREE char *name = slice_dup(line);
        json_object_set_new_nocheck(*ret, name, json_stringn(id.data, id.len));
    }
    return 0;
}

char *clone_ref_destination(const struct sandbox *sandbox, const struct clone_target *target, const char *name)
{
    const char *branch = after_prefix(name, "refs/heads/");
    if (target->is_spare && (branch || after_prefix(name, "refs/tags/")))
        return xstrdup(name);
    AUTO_FREE char *branches = clone_ref_prefix("refs/remotes/sandbox-", sandbox);
    AUTO_FREE char *others = clone_ref_prefix("refs/sandboxes/", sandbox);
    if (streq(name, "HEAD"))
        return xasprintf("%sHEAD", branches);
    if (branch && !streq(branch, "HEAD") && !after_prefix(branch, "HEAD/"))
        return xasprintf("%s%s", branches, branch);
    return xasprintf("%s%s", others, name + strlen("refs/"));
}

static bool is_branch(const char *name)
{
    return after_prefix(name, "refs/heads/") || streq(name, "HEAD");
}

/* {name in the clone: id} of what is not at its destination. A tag that the target has by the same name needs no copy. */
static json_t *list_news(const struct sandbox *sandbox, const json_t *repository, const struct clone_target *target,
                         const json_t *present)
{
    AUTO_JSON json_t *all = json_copy(json_object_get(repository, "refs"));
    json_object_set(all, "HEAD", json_object_get(repository, "head"));
    JSON_EACH(id, json_object_get(repository, "detached")) {
        AUTO_FREE char *name = xasprintf("refs/detached/%s", json_string_value(id));
        if (!json_equal(id, json_object_get(repository, "head")))
            json_object_set(all, name, id);
    }
    json_t *news = json_object();
    JSON_EACH_KEY(name, id, all) {
        AUTO_FREE char *place = clone_ref_destination(sandbox, target, name);
        if (!json_equal(id, json_object_get(present, place)) &&
            (is_branch(name) || !json_equal(id, json_object_get(present, name))))
            json_object_set_nocheck(news, name, id);
    }
    return news;
}

/*
 * A branch counts as fetched if the target has its commits under any name, as after a merge. Any other ref, such as a
 * tag, must be there itself, since its name is part of the work.
 */
bool clone_refs_are_fetched(const struct sandbox *sandbox, const json_t *repository, const struct clone_target *target)
{
    AUTO_ERROR struct error ignored = { 0 };
    AUTO_JSON json_t *present = NULL;
    if (read_refs(target, &present, &ignored) < 0)
        return false;
    AUTO_JSON json_t *news = list_news(sandbox, repository, target, present);
    AUTO_BUF struct buf tips = { 0 }, missing = { 0 };
    JSON_EACH_KEY(name, id, news) {
        if (!is_branch(name) && !after_prefix(name, "refs/detached/") && !after_prefix(name, "refs/remotes/"))
            return false;
        buf_printf(&tips, "%s\n", json_string_value(id));
    }
    if (tips.len == 0)
        return true;
    int r = clone_run(GIT(target->path, "rev-list", "--objects", "--max-count=1", "--stdin", "--not", "--all"),
                      (struct capture){ .input = buf_slice(&tips), .output = &missing }, &ignored);
    return r >= 0 && missing.len == 0;
}

static int update_refs(const struct clone_target *target, const struct buf *commands, struct error *err)
{
    if (commands->len == 0)
        return 0;
    return clone_run(GIT(target->path, "update-ref", "--no-deref", "--stdin"),
                     (struct capture){ .input = buf_slice(commands) }, err);
}

bool clone_lies_below_any(const char *name, const json_t *refs)
{
    AUTO_FREE char *folder = xstrdup(name);
    for (char *slash; (slash = strrchr(folder, '/'));) {
        *slash = '\0';
        if (json_object_get(refs, folder))
            return true;
    }
    return false;
}

void clone_add_ref_folders(const char *name, json_t *folders)
{
    AUTO_FREE char *folder = xstrdup(name);
    for (char *slash; (slash = strrchr(folder, '/'));) {
        *slash = '\0';
        json_object_set_new_nocheck(folders, folder, json_true());
    }
}

static bool is_ours(const struct sandbox *sandbox, const struct clone_target *target, const char *name)
{
    AUTO_FREE char *branches = clone_ref_prefix("refs/remotes/sandbox-", sandbox);
    AUTO_FREE char *others = clone_ref_prefix("refs/sandboxes/", sandbox);
    return target->is_spare || after_prefix(name, branches) || after_prefix(name, others);
}

/*
 * The sandbox may have rewritten a branch, and the fetch would then make commits unreachable that the user had. So each
 * ref that `wanted` is about to move first gets a backup below `backup_prefix`. Refs that are in the way of a new name
 * get one too, and are deleted. `backups` gets {id: former name}.
 */
static int back_up_refs(const struct sandbox *sandbox, const struct clone_target *target, const json_t *present,
                        const json_t *wanted, const char *backup_prefix, json_t *backups, struct error *err)
{
    AUTO_JSON json_t *folders = json_object();
    JSON_EACH_KEY(place, id, wanted)
        clone_add_ref_folders(place, folders);
    AUTO_BUF struct buf copies = { 0 }, deletions = { 0 };
    JSON_EACH_KEY(name, value, present) {
        const char *id = json_string_value(value) ?: "";
        bool in_the_way = json_object_get(folders, name) || clone_lies_below_any(name, wanted);
        if ((!in_the_way && !json_object_get(wanted, name)) || !is_ours(sandbox, target, name))
            continue;
        if (in_the_way)
            buf_printf(&deletions, "delete %s %s\n", name, id);
        if (json_object_get(backups, id))
            continue;
        buf_printf(&copies, "update %s%s %s\n", backup_prefix, id, id);
        json_object_set_new(backups, id, json_string_nocheck(name));
    }
    int r = update_refs(target, &copies, err);
    if (r < 0)
        return r;
    return update_refs(target, &deletions, err);
}

static const char *short_name(const char *ref)
{
    static const char *const prefixes[] = { "refs/remotes/", "refs/heads/", "refs/" };
    TABLE_EACH(prefix, prefixes)
        if (after_prefix(ref, *prefix))
            return ref + strlen(*prefix);
    return ref;
}

/* Deletes the backups whose commits some other ref leads to, and tells the user of the rest. */
static int drop_needless_backups(const struct clone_target *target, const char *backup_prefix, const json_t *backups,
                                 struct error *err)
{
    if (json_object_size(backups) == 0)
        return 0;
    AUTO_BUF struct buf tips = { 0 }, listing = { 0 }, deletions = { 0 };
    JSON_EACH_KEY(id, name, backups)
        buf_printf(&tips, "%s\n", id);
    AUTO_FREE char *exclusion = xasprintf("--exclude=%s*", backup_prefix);
    int r = clone_run(GIT(target->path, "rev-list", "--objects", "--no-object-names", "--filter=tree:0", "--stdin",
                          "--not", exclusion, "--glob=refs/*"),
                      (struct capture){ .input = buf_slice(&tips), .output = &listing }, err);
    if (r < 0)
        return r;
    AUTO_JSON json_t *unreachable = json_object();
    for (struct slice rest = buf_slice(&listing), id; slice_take_field(&rest, '\n', &id);)
        json_set_slice(unreachable, id, json_true());
    JSON_EACH_KEY(id, name, backups) {
        if (json_object_get(unreachable, id))
            notice("%s was rewritten; what it held before is kept as %s%s", short_name(json_string_value(name)),
                   short_name(backup_prefix), id);
        else
            buf_printf(&deletions, "delete %s%s\n", backup_prefix, id);
    }
    return update_refs(target, &deletions, err);
}

static int transfer(const struct sandbox *sandbox, const json_t *repository, const struct clone_target *target,
                    const struct buf *refspecs, struct error *err)
{
    if (refspecs->len == 0)
        return 0;
    return clone_transport_fetch(sandbox, json_get_text(repository, "gitDir"), target, buf_slice(refspecs), err);
}

static int make_spare(const struct clone_target *target, const json_t *news, struct error *err)
{
    const char *some_id = json_string_value(json_object_iter_value(json_object_iter((json_t *)news))) ?: "";
    const char *format = strlen(some_id) == SHA256_DIGITS ? "--object-format=sha256" : "--object-format=sha1";
    return clone_run(GIT("/", "init", "--quiet", "--bare", "--template=", format, target->path), (struct capture){ 0 },
                     err);
}

/* Git leaves out, and does not fail over, a ref that would make the repository shallow. */
static int report(const struct clone_target *target, const json_t *wanted, const char *where, struct error *err)
{
    AUTO_JSON json_t *present = NULL;
    int r = read_refs(target, &present, err);
    if (r < 0)
        return r;
    size_t brought = 0, left = 0;
    const char *first_left = NULL;
    JSON_EACH_KEY(place, id, wanted) {
        if (!json_equal(id, json_object_get(present, place))) {
            first_left = first_left ?: place;
            left++;
        } else if (++brought <= LINES_SHOWN) {
            notice("fetched %s%s, now at %.12s", short_name(place), where, json_string_value(id));
        }
    }
    if (brought > LINES_SHOWN)
        notice("fetched %zu more refs%s", brought - LINES_SHOWN, where);
    if (left > 0)
        return error_set(err, -EIO, "git has left %zu of its refs, first %s", left, short_name(first_left));
    return 0;
}

/* Branches go first and by themselves, so that an odd ref which git rejects does not hold them back. */
static int transfer_news(const struct sandbox *sandbox, const json_t *repository, const struct clone_target *target,
                         const json_t *news, struct error *err)
{
    AUTO_BUF struct buf branches = { 0 }, others = { 0 };
    JSON_EACH_KEY(name, id, news) {
        AUTO_FREE char *place = clone_ref_destination(sandbox, target, name);
        buf_printf(is_branch(name) ? &branches : &others, "+%s:%s\n", json_string_value(id), place);
    }
    int r = transfer(sandbox, repository, target, &branches, err);
    if (r < 0)
        return r;
    return transfer(sandbox, repository, target, &others, err);
}

/* So that a clone of it starts with the files that the sandbox had. */
static int set_spare_head(const struct clone_target *target, const json_t *news, struct error *err)
{
    AUTO_BUF struct buf command = { 0 };
    if (json_get_str(news, "HEAD"))
        buf_printf(&command, "update HEAD %s\n", json_get_str(news, "HEAD"));
    return update_refs(target, &command, err);
}

int clone_refs_fetch(const struct sandbox *sandbox, const json_t *repository, const struct clone_target *target,
                     struct error *err)
{
    AUTO_JSON json_t *present = NULL;
    int r = read_refs(target, &present, err);
    if (r < 0)
        return r;
    AUTO_JSON json_t *news = list_news(sandbox, repository, target, present);
    AUTO_JSON json_t *wanted = json_object(), *backups = json_object();
    JSON_EACH_KEY(name, id, news) {
        AUTO_FREE char *place = clone_ref_destination(sandbox, target, name);
        json_object_set_nocheck(wanted, place, id);
    }
    const char *label = json_get_text(repository, "label");
    AUTO_FREE char *where = streq(label, ".") ? xstrdup("") : xasprintf(" in %.200s", label);
    AUTO_FREE char *backup_prefix = clone_ref_prefix("refs/earlier/sandbox-", sandbox);
    if (target->is_spare && json_object_size(present) == 0) {
        r = make_spare(target, news, err);
        if (r < 0)
            return r;
    }
    if (json_object_size(news) == 0)
        return 0;

    r = back_up_refs(sandbox, target, present, wanted, backup_prefix, backups, err);
    if (r < 0)
        return r;
    int transferred = transfer_news(sandbox, repository, target, news, err);
    AUTO_ERROR struct error later = { 0 };
    if (drop_needless_backups(target, backup_prefix, backups, &later) < 0)
        error_print(&later);
    if (transferred < 0) {
        /* Some refs may have arrived all the same. */
        report(target, wanted, where, &later);
        return transferred;
    }
    r = report(target, wanted, where, err);
    if (r < 0)
        return r;
    if (!target->is_spare)
        return 0;
    notice("%.200s is no submodule that this host has checked out, so it is kept as the repository %s", label,
           target->path);
    return set_spare_head(target, news, err);
}

/* Input: a form, then one of git's files that a sandbox wrote, or records as kitbox-refs gives them. */
#include "base/fs.h"
#include "fuzz.h"
#include "sandbox/apply/scan.h"
#include "sandbox/apply/state.h"

#define FOLDER "/home/project"

static void check_id(const char *id)
{
    CHECK(strlen(id) >= 40 && strspn(id, "0123456789abcdef") == strlen(id));
}

static void check_name(const char *name)
{
    CHECK(after_prefix(name, "refs/") && !strpbrk(name, ":*^ \n") && !strstr(name, ".."));
}

static void check_place(const char *path)
{
    AUTO_FREE char *closed = xasprintf("%s/", path);
    CHECK(path_is_within(path, FOLDER) && !strstr(closed, "/../") && !strstr(closed, "/./") && !strstr(closed, "//"));
}

/* Ids and names become the arguments and the input of git, and paths become the host's. */
static void check_state(const json_t *state)
{
    JSON_EACH_KEY(tree, git_dir, json_object_get(state, "trees")) {
        AUTO_FREE char *closed = xasprintf("%s/", tree);
        check_place(tree);
        CHECK(!strcasestr(closed, "/.git/"));
    }
    JSON_EACH_KEY(git_dir, dir, json_object_get(state, "dirs")) {
        check_place(git_dir);
        const char *head = json_get_str(dir, "head");
        if (head)
            (head[0] == 'r' ? check_name : check_id)(head);
        JSON_EACH_KEY(name, id, json_object_get(dir, "refs")) {
            check_name(name);
            check_id(json_string_value(id));
        }
        JSON_EACH_KEY(id, kind, json_object_get(dir, "commits"))
            check_id(id);
        JSON_EACH_KEY(id, value, json_object_get(dir, "shallow"))
            check_id(id);
    }
}

void fuzz(struct slice input)
{
    unsigned form = take_choice(&input, 5);
    AUTO_BUF struct buf records = { 0 };
    buf_add(&records, "dir\0./.git\0", sizeof "dir\0./.git\0");
    if (form == 0)
        buf_add(&records, input.data, input.len);
    else if (form == 1)
        git_scan_packed_refs(input, &records);
    else if (form == 2)
        git_scan_stash_log(input, &records);
    else
        git_scan_head_log(input, form == 3, &records);

    char folder[] = FOLDER;
    struct private_view view = { folder };
    struct private_views views = { .list = { &view, 1 } };
    AUTO_JSON json_t *state = git_state_new();
    git_state_add(state, &views, &view, buf_slice(&records));
    check_state(state);
    /* A file cannot add a record about another repository. */
    CHECK(form == 0 || json_object_size(json_object_get(state, "dirs")) == 1);
}

/* What has changed in a workspace. */
#include "base/fs.h"
#include "base/text.h"
#include "sandbox/apply/left_out.h"
#include "sandbox/apply/unapplied.h"
#include "sandbox/checkpoint/scope.h"
#include "sandbox/checkpoint/words.h"
#include "sandbox/kitbox.h"

static json_t *request_for(const struct diff_request *request, const struct place *place, const char *prefix)
{
    bool reads_texts = request->patch >= 0 || request->counts_lines;
    json_t *call = json_pack("{s:s, s:b, s:b, s:s}", "op", reads_texts ? "diff" : "list", "color", request->is_colored,
                             "terminal", request->is_for_terminal, "prefix", prefix + (*prefix == '/'));
    if (place->checkpoint > 0)
        json_object_set_new(call, "since", json_integer(place->checkpoint));
    return call;
}

static void put_before(const char *prefix, json_t *text)
{
    AUTO_FREE char *whole = text ? xasprintf("%s%s", prefix, json_string_value(text) ?: "") : NULL;
    if (whole)
        json_string_set(text, whole);
}

static void add_result(json_t *all, const json_t *result, const char *prefix)
{
    JSON_EACH(change, json_object_get(result, "changes")) {
        put_before(prefix, json_object_get(change, "path"));
        put_before(prefix, json_object_get(change, "from"));
        json_array_append(json_object_get(all, "changes"), change);
    }
    static const char *const lists[] = { "uncovered", "repositories" };
    TABLE_EACH(list, lists) {
        JSON_EACH(path, json_object_get(result, *list)) {
            put_before(prefix, path);
            json_array_append(json_object_get(all, *list), path);
        }
    }
}

/* A patch has no place for these. */
static void tell_the_rest(const struct place *place, const json_t *result)
{
    AUTO_FREE char *held = words_for_held(result), *omitted = words_for_uncovered(result);
    if (*held)
        notice("tools on this host run these by themselves: %s", held);
    if (*omitted)
        notice("not covered in %s: %s", place->folder, omitted);
    if (json_array_size(json_object_get(result, "repositories")) > 0)
        notice("git's refs have moved too; 'git reflog' shows how");
}

static int compare_place(const struct diff_request *request, const struct places *places, const struct place *place,
                         const char *first, json_t *all, struct error *err)
{
    AUTO_FREE char *prefix = streq(place->folder, first) ? xstrdup("") : path_join(place->folder, "");
    struct checkpoint_call call = place_call(places, place, request_for(request, place, prefix));
    call.text = request->patch;
    AUTO_JSON json_t *result = NULL;
    int r = checkpoint_call(&call, &result, err);
    if (r < 0)
        return error_wrap(err, r, "cannot compare %s", place->folder);
    if (request->patch >= 0 || request->counts_lines)
        tell_the_rest(place, result);
    add_result(all, result, prefix);
    return 0;
}

/* A private copy is compared without its git folders. The files stay worth showing if those cannot be read. */
static void add_unapplied_commits(const struct diff_request *request, const struct scope *scope, const char *first,
                                  json_t *all)
{
    AUTO_STRV struct strv left_out = { 0 };
    left_out_list_paths(first, all, &left_out);
    AUTO_JSON json_t *found = json_object();
    AUTO_ERROR struct error cause = { 0 };
    if (private_list_commits(&scope->sandbox, &scope->views, &left_out, found, &cause) < 0)
        notice("warning: cannot tell whether it has commits too: %s", cause.message);
    AUTO_FREE char *prefix = path_join(first, "");
    JSON_EACH_KEY(git_dir, names, found) {
        const char *path = after_prefix(git_dir, prefix) ?: git_dir;
        AUTO_FREE char *printable = text_printable(path);
        json_array_append_new(json_object_get(all, "repositories"), json_string(path) ?: json_string(printable));
        if (request->patch >= 0 || request->counts_lines)
            notice("%s has commits or refs that are not applied: %s. 'kitbox fetch %s' brings them for review",
                   printable, json_string_value(names), scope->sandbox.name);
    }
}

int kitbox_diff(const struct diff_request *request, json_t **ret, struct error *err)
{
    AUTO_SCOPE struct scope scope = SCOPE_INIT;
    int r = scope_find(request->operand, request->since ? SCOPE_TO_LIST : SCOPE_TO_COMPARE, &scope, err);
    if (r < 0)
        return r;
    AUTO_FREE char *first = xstrdup(scope.places.list.items[0].folder);
    r = scope_choose_checkpoint(&scope, request->since, err);
    if (r < 0)
        return r;
    r = scope_choose_paths(&scope, request->paths, err);
    if (r < 0)
        return r;
    AUTO_JSON json_t *all = json_pack("{s:[], s:[], s:[]}", "changes", "uncovered", "repositories");
    LIST_EACH(place, &scope.places.list) {
        r = place_is_repository(place) ? 0 : compare_place(request, &scope.places, place, first, all, err);
        if (r < 0)
            return r;
    }
    if (scope.views.list.len > 0 && !request->since && (!request->paths || request->paths->len == 0))
        add_unapplied_commits(request, &scope, first, all);
    *ret = take_ptr(&all);
    return 0;
}

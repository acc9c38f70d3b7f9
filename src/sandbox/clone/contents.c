#include "sandbox/clone/contents.h"

#include "base/alloc.h"
#include "sandbox/clone/command.h"
#include "sandbox/clone/question.h"

enum {
    QUESTION_TIMEOUT_S = 300,
    SHA1_DIGITS = 40,
    SHA256_DIGITS = 64,
};

struct reader {
    json_t *repositories, *leftovers;
    json_t *repository; /* the one that the lines are about */
    json_t *tree;
    struct strv copies; /* prefixes of refs that only copy those of a repository which outlasts the sandbox */
};

static void reader_free(struct reader *reader)
{
    json_decref(reader->repositories);
    json_decref(reader->leftovers);
    json_decref(reader->tree);
    strv_free(&reader->copies);
}

static bool is_hex(const char *text, size_t digits)
{
    return strspn(text, "0123456789abcdef") == digits && text[digits] == '\0';
}

bool clone_is_object_id(const char *text)
{
    return is_hex(text, SHA1_DIGITS) || is_hex(text, SHA256_DIGITS);
}

/* The rules of git-check-ref-format(1). They keep a name from meaning anything else in a refspec. */
bool clone_is_ref_name(const char *name)
{
    static const char *const forbidden[] = { "..", "//", "/.", "@{", ".lock/" };
    AUTO_FREE char *closed = xasprintf("%s/", name);
    if (!after_prefix(name, "refs/") || strpbrk(name, "~^:?*[\\\177") || name[strlen(name) - 1] == '.')
        return false;
    TABLE_EACH(part, forbidden)
        if (strstr(closed, *part))
            return false;
    for (const char *c = name; *c; c++)
        if ((unsigned char)*c <= ' ')
            return false;
    return true;
}

static void begin_repository(struct reader *reader, const char *git_dir)
{
    reader->repository =
        json_pack("{s:o, s:{}, s:[], s:[]}", "gitDir", json_string_nocheck(git_dir), "refs", "detached", "lfs");
    json_array_append_new(reader->repositories, reader->repository);
    strv_free(&reader->copies);
    strv_add(&reader->copies, "refs/remotes/host/");
    strv_add(&reader->copies, "refs/prefetch/");
}

static bool read_ref(struct reader *reader, const char *text)
{
    AUTO_FREE char *id = xstrndup(text, strcspn(text, " "));
    const char *name = after_prefix(text + strlen(id), " ");
    if (!name || !clone_is_object_id(id) || !clone_is_ref_name(name))
        return false;
    STRV_EACH(prefix, &reader->copies)
        if (after_prefix(name, prefix))
            return true;
    if (!streq(name, "refs/stash"))
        json_object_set_new_nocheck(json_object_get(reader->repository, "refs"), name, json_string(id));
    return true;
}

static bool read_about_repository(struct reader *reader, struct slice word, const char *text)
{
    json_t *repository = reader->repository;
    if (slice_is(word, "ref"))
        return read_ref(reader, text);
    if (slice_is(word, "label"))
        return json_object_set_new(repository, "label", json_string_nocheck(text)) == 0;
    if (slice_is(word, "store"))
        return json_object_set_new(repository, "lfsStore", json_string_nocheck(text)) == 0;
    if (slice_is(word, "head") && clone_is_object_id(text))
        return json_object_set_new(repository, "head", json_string(text)) == 0;
    if (slice_is(word, "detached") && clone_is_object_id(text))
        return json_array_append_new(json_object_get(repository, "detached"), json_string(text)) == 0;
    if (slice_is(word, "lfs") && is_hex(text, SHA256_DIGITS))
        return json_array_append_new(json_object_get(repository, "lfs"), json_string(text)) == 0;
    if (!slice_is(word, "upstream"))
        return false;
    if (reader->copies.len < CLONE_MAX_REPOSITORIES)
        strv_add_owned(&reader->copies, xasprintf("refs/remotes/%s/", text));
    return true;
}

static bool read_line(struct reader *reader, struct slice line)
{
    static const char *const leftovers[] = { "changed",   "stash",   "broken", "unreadable",
                                             "unchecked", "annexed", "ignored" };
    struct slice word;
    if (!slice_take_field(&line, ' ', &word) || line.len == 0 || memchr(line.data, '\0', line.len))
        return false;
    AUTO_FREE char *text = slice_dup(line);
    if (slice_is(word, "repository")) {
        begin_repository(reader, text);
        return text[0] == '/';
    }
    if (slice_is(word, "tree")) {
        json_decref(reader->tree);
        reader->tree = json_string_nocheck(text);
        return true;
    }
    TABLE_EACH(kind, leftovers)
        if (slice_is(word, *kind))
            return json_array_append_new(reader->leftovers,
                                         json_pack("{s:s, s:o, s:O?}", "kind", *kind, "text", json_string_nocheck(text),
                                                   "tree", reader->tree)) == 0;
    return reader->repository && read_about_repository(reader, word, text);
}

int clone_contents_parse(struct slice answer, json_t **ret, struct error *err)
{
    CLEANUP(reader_free) struct reader reader = { .repositories = json_array(), .leftovers = json_array() };
    size_t lines = 0;
    for (struct slice line; slice_take_field(&answer, '\n', &line);) {
        if (slice_is(line, "end") && answer.len == 0) {
            *ret = json_pack("{s:O, s:O}", "repositories", reader.repositories, "leftovers", reader.leftovers);
            return 0;
        }
        if (!read_line(&reader, line))
            return error_set(err, -EBADMSG, "the sandbox's git gave the answer '%.*s'", (int)MIN(line.len, 200),
                             line.data);
        if (json_array_size(reader.repositories) > CLONE_MAX_REPOSITORIES)
            return error_set(err, -E2BIG, "it has more repositories than the limit of %d", CLONE_MAX_REPOSITORIES);
        if (++lines > CLONE_MAX_LINES)
            return error_set(err, -E2BIG, "it has more refs and LFS objects than the limit of %d", CLONE_MAX_LINES);
    }
    return error_set(err, -EBADMSG, "the sandbox's answer is cut short");
}

int clone_contents_ask(const struct sandbox *sandbox, const char *folder, json_t **ret, struct error *err)
{
    AUTO_BUF struct buf answer = { 0 };
    int r = clone_run_script_in(sandbox, folder, clone_question, QUESTION_TIMEOUT_S, &answer, err);
    if (r < 0)
        return r;
    return clone_contents_parse(buf_slice(&answer), ret, err);
}

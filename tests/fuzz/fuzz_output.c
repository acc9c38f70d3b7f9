/* Input: a form, then what a command in a sandbox has printed. */
#include "base/terminal_state.h"
#include "fuzz.h"
#include "sandbox/clone/contents.h"

static bool is_hex(const json_t *id)
{
    return json_string_length(id) >= 40 && strspn(json_string_value(id), "0123456789abcdef") == json_string_length(id);
}

/* Ids and names go into refspecs, and into the paths of LFS objects. */
static void fuzz_clone_answer(struct slice input)
{
    AUTO_JSON json_t *contents = NULL;
    struct error err = { 0 };
    if (!succeeded(clone_contents_parse(input, &contents, &err), &err))
        return;
    JSON_EACH(repository, json_object_get(contents, "repositories")) {
        CHECK(json_get_text(repository, "gitDir")[0] == '/');
        CHECK(!json_object_get(repository, "head") || is_hex(json_object_get(repository, "head")));
        JSON_EACH_KEY(name, id, json_object_get(repository, "refs"))
            CHECK(is_hex(id) && after_prefix(name, "refs/") && !strpbrk(name, ":*^ \n") && !strstr(name, ".."));
        JSON_EACH(id, json_object_get(repository, "detached"))
            CHECK(is_hex(id));
        JSON_EACH(id, json_object_get(repository, "lfs"))
            CHECK(is_hex(id));
    }
}

/* However the output is split, its undoing is the same, and leaves the terminal in no unfinished sequence. */
static void fuzz_terminal_state(struct slice input)
{
    size_t step = take_choice(&input, 8);
    struct terminal_state whole = { 0 }, split = { 0 };
    terminal_follow(&whole, input);
    while (input.len > 0)
        terminal_follow(&split, take_piece(&input, step));
    AUTO_BUF struct buf undo = { 0 }, same = { 0 };
    terminal_undo(&whole, &undo);
    terminal_undo(&split, &same);
    CHECK(slice_equal(buf_slice(&undo), buf_slice(&same)));
    terminal_follow(&whole, buf_slice(&undo));
    CHECK(whole.place == IN_TEXT);
    CHECK(whole.colors_set == 0 && whole.titles_pushed == 0);
}

void fuzz(struct slice input)
{
    if (take_choice(&input, 2))
        fuzz_terminal_state(input);
    else
        fuzz_clone_answer(input);
}

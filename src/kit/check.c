#include "kit/check.h"

#include "base/alloc.h"
#include "base/spelling.h"
#include "base/text.h"

enum {
    MESSAGE_LIMIT = 1000,
    CANDIDATE_LIMIT = 256,
};

void check_free(struct check *c)
{
    json_decref(c->problems);
    buf_free(&c->path);
}

size_t check_enter(struct check *c, const char *key)
{
    size_t mark = c->path.len;
    if (mark > 0 && key[0] != '[')
        buf_add_char(&c->path, '.');
    buf_add_str(&c->path, key);
    return mark;
}

size_t check_enter_index(struct check *c, size_t index)
{
    size_t mark = c->path.len;
    buf_printf(&c->path, "[%zu]", index);
    return mark;
}

void check_leave(struct check *c, size_t mark)
{
    c->path.len = mark;
    if (c->path.data)
        c->path.data[mark] = '\0';
}

/* Text that quotes the input can be as long as the input. The end says what is wrong, so the middle goes. */
static json_t *abridged(const char *text)
{
    size_t len = strlen(text);
    AUTO_FREE char *brief = len <= MESSAGE_LIMIT
                                ? xstrdup(text)
                                : xasprintf("%.*s...%s", MESSAGE_LIMIT / 4, text, text + len - MESSAGE_LIMIT / 4);
    AUTO_FREE char *safe = text_printable(brief);
    return json_string(safe);
}

static json_t *record(struct check *c, const char *severity, enum problem_code code, const char *field,
                      const char *message)
{
    if (!c->problems)
        c->problems = json_array();
    size_t mark = field ? check_enter(c, field) : c->path.len;
    json_t *problem = json_pack("{ss si so so}", "severity", severity, "code", code, "path",
                                abridged(buf_str(&c->path)), "message", abridged(message));
    check_leave(c, mark);
    json_array_append_new(c->problems, problem);
    return problem;
}

static json_t *record_error(struct check *c, enum problem_code code, const char *field, const char *message)
{
    if (++c->errors <= KIT_PROBLEM_LIMIT)
        return record(c, "error", code, field, message);
    if (c->errors == KIT_PROBLEM_LIMIT + 1)
        record(c, "error", PROBLEM_OTHER, field, "more errors follow, past the limit of 100 that are shown");
    return NULL;
}

#define FORMATTED(format)                                                                                              \
    ({                                                                                                                 \
        va_list args;                                                                                                  \
        va_start(args, format);                                                                                        \
        char *text_ = xvasprintf(format, args);                                                                        \
        va_end(args);                                                                                                  \
        text_;                                                                                                         \
    })

json_t *check_fail_as(struct check *c, enum problem_code code, const char *field, const char *format, ...)
{
    AUTO_FREE char *message = FORMATTED(format);
    return record_error(c, code, field, message);
}

void check_warn_as(struct check *c, enum problem_code code, const char *field, const char *format, ...)
{
    AUTO_FREE char *message = FORMATTED(format);
    if (json_array_size(c->problems) < KIT_PROBLEM_LIMIT)
        record(c, "warning", code, field, message);
}

void check_fail_request_as(struct check *c, enum problem_code code, const json_t *request, const char *field,
                           const char *format, ...)
{
    AUTO_FREE char *message = FORMATTED(format);
    size_t mark = check_enter(c, json_get_text(request, "path"));
    json_t *problem = record_error(c, code, field, message);
    check_leave(c, mark);
    if (problem && json_object_get(request, "kit"))
        json_object_set(problem, "kit", json_object_get(request, "kit"));
    if (problem && json_object_get(request, "source"))
        json_object_set(problem, "source", json_object_get(request, "source"));
}

enum problem_code problem_code(const json_t *problem)
{
    return (enum problem_code)json_get_int(problem, "code");
}

char *suggestion(const char *word, const struct strv *candidates)
{
    const char *nearest = spelling_nearest(word, candidates);
    return nearest ? xasprintf("; did you mean \"%s\"?", nearest) : xstrdup("");
}

char *suggestion_from_keys(const char *word, const json_t *object)
{
    AUTO_STRV struct strv keys = { 0 };
    JSON_EACH_KEY(key, value, object) {
        if (keys.len == CANDIDATE_LIMIT)
            break;
        strv_add_owned(&keys, xstrndup(key, SPELLING_LONGEST + 1));
    }
    return suggestion(word, &keys);
}

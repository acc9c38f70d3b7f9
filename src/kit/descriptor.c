#include "kit/descriptor.h"

#include "base/alloc.h"
#include "base/text.h"
#include "kit/args.h"
#include "kit/formats.h"
#include "kit/grammar.h"
#include "kit/report.h"

void kit_free(struct kit *kit)
{
    free(kit->label);
    free(kit->text);
    document_free(&kit->document);
    json_decref(kit->written);
    json_decref(kit->build_args);
    json_decref(kit->descriptor);
    json_decref(kit->problems);
    *kit = (struct kit){ 0 };
}

/* YAML 1.1 §5.1 */
static bool is_printable(uint32_t c)
{
    return c == '\t' || c == '\n' || c == '\r' || (c >= ' ' && c < 0x7f) || c == 0x85 ||
           (c >= 0xa0 && c != 0xfffe && c != 0xffff);
}

/* With line ends made LF, and without a byte order mark. */
static char *clean_text(struct check *c, struct slice in)
{
    AUTO_BUF struct buf out = { 0 };
    int line = 1, column = 1;
    for (in = slice_skip_bom(in); in.len > 0; column++) {
        const char *start = in.data;
        uint32_t character;
        if (!text_take_utf8(&in, &character) || !is_printable(character)) {
            json_t *problem = check_fail(c, NULL, "%s; save the file as UTF-8",
                                         start == in.data ? "this is not UTF-8" : "here is a control character");
            json_object_set_new(problem, "line", json_integer(line));
            json_object_set_new(problem, "column", json_integer(column));
            break;
        }
        if (character == '\r')
            slice_take_prefix(&in, "\n");
        if (character == '\r' || character == '\n') {
            buf_add_char(&out, '\n');
            line++;
            column = 0;
        } else {
            buf_add(&out, start, (size_t)(in.data - start));
        }
    }
    return buf_take(&out);
}

/* A Dockerfile instruction is a word and then a space, where YAML has a colon, a dash or a brace. */
static bool is_instruction(struct slice line)
{
    line = slice_trim(line);
    const char *space = memchr(line.data, ' ', line.len);
    return space && spelled_with((struct slice){ line.data, (size_t)(space - line.data) }, LETTERS, LETTERS, LETTERS);
}

/* The `# kit:` block with a space for each #, and other lines blank, so that positions hold. Null without one. */
static char *comment_block(const char *text)
{
    enum {
        BEFORE,
        INSIDE,
        AFTER
    } where = BEFORE;
    AUTO_BUF struct buf out = { 0 };
    struct slice rest = slice_of(text);
    for (struct slice line; slice_take_field(&rest, '\n', &line); buf_add_char(&out, '\n')) {
        struct slice bare = slice_trim(line), body = line;
        if (where == INSIDE && !slice_is(bare, "#") && !slice_take_prefix(&body, "#  "))
            where = AFTER;
        if (where == INSIDE)
            buf_printf(&out, " %.*s", (int)line.len - 1, line.data + 1);
        else if (where == BEFORE && slice_is(bare, "# kit:"))
            where = INSIDE;
        else if (bare.len > 0 && bare.data[0] != '#')
            return where == AFTER && is_instruction(bare) ? buf_take(&out) : NULL;
    }
    return where == BEFORE ? NULL : buf_take(&out);
}

static json_t *decode(const struct kit *kit, struct check *c)
{
    c->form = kit->form;
    c->kind = json_get_str(kit->written, "kind");
    c->declared = json_object_get(kit->written, "args");
    return shape_decode(c, &shape_descriptor, kit->written);
}

static void read_text(struct kit *kit, struct check *c, struct slice text)
{
    if (text.len > KIT_SIZE_LIMIT) {
        check_fail_as(c, PROBLEM_TOO_LARGE, NULL,
                      "the descriptor is over the size limit of 512 KiB; move bulk into the Kit's files");
        return;
    }
    if (text.len > KIT_SIZE_WARNING)
        check_warn_as(c, PROBLEM_TOO_LARGE, NULL, "the descriptor is %zu bytes, over the advisory budget of 64 KiB",
                      text.len);
    kit->text = clean_text(c, text);
    if (c->errors > 0)
        return;
    AUTO_FREE char *block = kit->form == KIT_AUTHORED ? comment_block(kit->text) : NULL;
    kit->in_comment = block != NULL;
    document_parse(c, block ?: kit->text, &kit->document);
    if (kit->document.root)
        kit->written = shape_read(&shape_descriptor, kit->document.root);

    /* "name:" alone declares an arg with no default. */
    json_t *args = json_object_get(kit->written, "args");
    JSON_EACH_KEY(name, arg, args)
        if (json_is_null(arg))
            json_object_set_new(args, name, json_object());
}

static void judge(struct kit *kit, struct check *c)
{
    static const char *const recipes[] = { "build", "dockerfile", "kits" };
    const char *schema = json_get_str(kit->written, "schemaVersion");
    if (streq(schema, "1") || streq(schema, "2")) {
        check_fail(c, "schemaVersion",
                   "this is a v%s Kit (schemaVersion \"%s\"), and kitbox reads only v3; "
                   "ask its author for a v3 release, or rewrite it as docs/kits.md describes",
                   schema, schema);
        return;
    }
    kit->descriptor = decode(kit, c);
    kit->has_references = c->kept > 0;
    TABLE_EACH(field, recipes)
        if (kit->in_comment && json_object_get(kit->descriptor, *field))
            check_fail(c, *field, "a descriptor in a comment cannot declare %s: its file is the recipe", *field);
}

static int fail(const struct kit *kit, const json_t *problems, struct error *err)
{
    AUTO_FREE char *report = report_render(kit, problems);
    return error_set(err, -EINVAL, "%s is not a valid Kit:\n%s", kit->label, report);
}

int kit_conclude(struct kit *kit, struct check *c, struct error *err)
{
    json_array_extend(kit->problems, c->problems);
    report_locate(kit, kit->problems);
    if (c->errors == 0)
        return 0;
    json_decref(take_ptr(&kit->descriptor));
    return fail(kit, kit->problems, err);
}

int kit_parse(const char *label, struct slice text, enum kit_form form, struct kit *ret, struct error *err)
{
    *ret = (struct kit){ .label = xstrdup(label), .form = form, .problems = json_array() };
    AUTO_CHECK struct check c = { 0 };
    read_text(ret, &c, text);
    if (ret->written)
        judge(ret, &c);
    return kit_conclude(ret, &c, err);
}

int kit_expand(const struct kit *kit, const json_t *args, const json_t *env, json_t **ret, struct error *err)
{
    if (!kit->has_references) {
        *ret = json_incref(kit->descriptor);
        return 0;
    }
    AUTO_JSON json_t *all = json_object();
    json_object_update(all, kit->build_args);
    json_object_update(all, (json_t *)args);
    AUTO_CHECK struct check c = { .args = all, .env = env };
    AUTO_JSON json_t *effective = decode(kit, &c);
    if (c.errors > 0) {
        report_locate(kit, c.problems);
        return fail(kit, c.problems, err);
    }
    *ret = take_ptr(&effective);
    return 0;
}

int kit_apply_build_args(struct kit *kit, const json_t *given, struct error *err)
{
    json_t *values = NULL, *descriptor = NULL;
    int r = args_resolve(json_object_get(kit->descriptor, "args"), ARGS_BUILD, given, NULL, &values, err);
    if (r < 0)
        return error_wrap(err, r, "%s", kit->label);
    json_decref(kit->build_args);
    kit->build_args = values;
    r = kit_expand(kit, NULL, NULL, &descriptor, err);
    if (r < 0)
        return r;
    json_decref(kit->descriptor);
    kit->descriptor = descriptor;
    return 0;
}

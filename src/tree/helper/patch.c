#include "tree/helper/patch.h"

#include <git2.h>
#include <sys/stat.h>

#include "base/alloc.h"
#include "base/text.h"

#define BOLD "\033[1m"
#define RED "\033[31m"
#define GREEN "\033[32m"
#define CYAN "\033[36m"

struct printer {
    const struct patch_style *style;
    struct buf *out;
    struct patch_counts counts;
};

/* `text` has no newline. A carriage return at its end is harmless there, and part of many files. */
static void print_line(const struct printer *printer, const char *color, const char *mark, struct slice text)
{
    bool is_colored = color && printer->style->is_colored;
    buf_add_str(printer->out, is_colored ? color : "");
    buf_add_str(printer->out, mark);
    if (printer->style->is_for_terminal) {
        bool has_return = text.len > 0 && text.data[text.len - 1] == '\r';
        AUTO_FREE char *raw = xstrndup(text.data, text.len - has_return), *safe = text_printable_lines(raw);
        buf_printf(printer->out, "%s%s", safe, has_return ? "\r" : "");
    } else {
        buf_add(printer->out, text.data, text.len);
    }
    buf_add_str(printer->out, is_colored ? "\033[m\n" : "\n");
}

static PRINTF_LIKE(2) void print_heading(const struct printer *printer, const char *format, ...)
{
    va_list args;
    va_start(args, format);
    AUTO_FREE char *text = xvasprintf(format, args);
    va_end(args);
    print_line(printer, BOLD, "", slice_of(text));
}

/* As git does it: in double quotes and with C's escapes, if the path has anything but plain ASCII. */
static char *quoted(const struct printer *printer, const char *side, const char *path)
{
    AUTO_FREE char *whole = xasprintf("%s%s%s", side, printer->style->prefix, path);
    AUTO_BUF struct buf escaped = { 0 };
    for (const unsigned char *c = (const unsigned char *)whole; *c; c++) {
        if (*c == '\n' || *c == '\t')
            buf_add_str(&escaped, *c == '\n' ? "\\n" : "\\t");
        else if (*c == '"' || *c == '\\')
            buf_printf(&escaped, "\\%c", *c);
        else if (*c < ' ' || *c > '~')
            buf_printf(&escaped, "\\%03o", *c);
        else
            buf_add_char(&escaped, (char)*c);
    }
    return streq(escaped.data, whole) ? take_ptr(&whole) : xasprintf("\"%s\"", buf_str(&escaped));
}

/* Git knows of a file only whether it is executable. */
static unsigned git_mode(const struct node *node)
{
    if (node->kind == NODE_LINK)
        return S_IFLNK;
    return S_IFREG | (node->mode & S_IXUSR ? 0755 : 0644);
}

static void print_modes(const struct printer *printer, const struct node *before, const struct node *after)
{
    if (after && !before) {
        print_heading(printer, "new file mode %06o", git_mode(after));
    } else if (before && !after) {
        print_heading(printer, "deleted file mode %06o", git_mode(before));
    } else if (before && before->mode != after->mode) {
        bool git_would_see = git_mode(before) != git_mode(after);
        print_heading(printer, "old mode %06o", git_would_see ? git_mode(before) : S_IFREG | before->mode);
        print_heading(printer, "new mode %06o", git_would_see ? git_mode(after) : S_IFREG | after->mode);
    }
}

static struct slice without_newline(const char *text, size_t len)
{
    return (struct slice){ text, len - (len > 0 && text[len - 1] == '\n') };
}

static int on_hunk(UNUSED const git_diff_delta *delta, const git_diff_hunk *hunk, void *printer)
{
    print_line(printer, CYAN, "", without_newline(hunk->header, hunk->header_len));
    return 0;
}

static int on_line(UNUSED const git_diff_delta *delta, UNUSED const git_diff_hunk *hunk, const git_diff_line *line,
                   void *context)
{
    struct printer *printer = context;
    struct slice text = without_newline(line->content, line->content_len);
    if (line->origin == GIT_DIFF_LINE_ADDITION) {
        printer->counts.added++;
        print_line(printer, GREEN, "+", text);
    } else if (line->origin == GIT_DIFF_LINE_DELETION) {
        printer->counts.removed++;
        print_line(printer, RED, "-", text);
    } else if (line->origin == GIT_DIFF_LINE_CONTEXT) {
        print_line(printer, NULL, " ", text);
    } else {
        print_line(printer, NULL, "", slice_of("\\ No newline at end of file"));
    }
    return 0;
}

static bool is_text(struct slice contents)
{
    return contents.data && !memchr(contents.data, '\0', contents.len);
}

static int print_contents(struct printer *printer, const char *old_name, const char *new_name, struct slice before,
                          struct slice after)
{
    if (!is_text(before) || !is_text(after)) {
        printer->counts.is_binary = true;
        AUTO_FREE char *line = xasprintf("Binary files %s and %s differ", old_name, new_name);
        print_line(printer, NULL, "", slice_of(line));
        return 0;
    }
    if (slice_equal(before, after))
        return 0;
    /* The tab tells patch(1) where a name with spaces ends. */
    print_heading(printer, "--- %s%s", old_name, strchr(old_name, ' ') ? "\t" : "");
    print_heading(printer, "+++ %s%s", new_name, strchr(new_name, ' ') ? "\t" : "");
    git_diff_options options = GIT_DIFF_OPTIONS_INIT;
    options.flags = GIT_DIFF_FORCE_TEXT | GIT_DIFF_INDENT_HEURISTIC;
    int r = git_diff_buffers(before.data, before.len, NULL, after.data, after.len, NULL, &options, NULL, NULL, on_hunk,
                             on_line, printer);
    return r < 0 ? -ENOMEM : 0;
}

static int print_file(struct printer *printer, const struct change *change, struct slice before, struct slice after)
{
    const char *from = change->from ?: change->path;
    AUTO_FREE char *old_name = quoted(printer, "a/", from), *new_name = quoted(printer, "b/", change->path);
    print_heading(printer, "diff --git %s %s", old_name, new_name);
    print_modes(printer, change->before, change->after);
    if (change->from) {
        AUTO_FREE char *source = quoted(printer, "", from), *target = quoted(printer, "", change->path);
        print_heading(printer, "similarity index 100%%");
        print_heading(printer, "rename from %s", source);
        print_heading(printer, "rename to %s", target);
    }
    if (change->before && change->after && node_same_contents(change->before, change->after))
        return 0;
    return print_contents(printer, change->before ? old_name : "/dev/null", change->after ? new_name : "/dev/null",
                          before, after);
}

/* Git has no words for these. `git apply` passes over lines that it does not know. */
static void print_folder(const struct printer *printer, const struct change *change)
{
    AUTO_FREE char *name = quoted(printer, "", *change->path ? change->path : ".");
    if (change->before && change->after)
        print_heading(printer, "Folder %s has the mode %o in place of %o", name, change->after->mode,
                      change->before->mode);
    else if (node_is_omitted(change->before ?: change->after))
        print_heading(printer, "Folder %s, which no checkpoint covers, was %s", name,
                      change->after ? "added" : "deleted");
    else if (change->after)
        print_heading(printer, "Empty folder %s was added", name);
    else
        print_heading(printer, "%s %s was deleted", change->before->child_count ? "Repository" : "Empty folder", name);
}

/* Git shows a file that has become a link as one that went and one that came. */
static int print_replacement(struct printer *printer, const struct change *change, struct slice before,
                             struct slice after)
{
    int r =
        print_file(printer, &(struct change){ .path = change->path, .before = change->before }, before, slice_of(""));
    if (r < 0)
        return r;
    return print_file(printer, &(struct change){ .path = change->path, .after = change->after }, slice_of(""), after);
}

int patch_format(const struct change *change, struct slice before, struct slice after, const struct patch_style *style,
                 struct buf *out, struct patch_counts *ret)
{
    struct printer printer = { style, out };
    int r = 0;
    if (node_is_folder(change->before ?: change->after))
        print_folder(&printer, change);
    else if (change->before && change->after && change->before->kind != change->after->kind)
        r = print_replacement(&printer, change, before, after);
    else
        r = print_file(&printer, change, before, after);
    *ret = printer.counts;
    return r;
}

static git_merge_file_input input_of(struct slice text)
{
    return (git_merge_file_input){ .version = GIT_MERGE_FILE_INPUT_VERSION, .ptr = text.data, .size = text.len };
}

int patch_merge_text(struct slice base, struct slice host, struct slice sandbox, struct buf *out)
{
    if (!is_text(base) || !is_text(host) || !is_text(sandbox))
        return 0;
    git_merge_file_input inputs[] = { input_of(base), input_of(host), input_of(sandbox) };
    git_merge_file_result result = { 0 };
    if (git_merge_file(&result, &inputs[0], &inputs[1], &inputs[2], NULL) < 0)
        return -ENOMEM;
    bool is_merged = result.automergeable;
    if (is_merged && result.len > 0)
        buf_add(out, result.ptr, result.len);
    git_merge_file_result_free(&result);
    return is_merged;
}

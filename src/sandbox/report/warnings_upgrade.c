/* A migration: kitbox 0.1 kept only texts, each ending with a NUL, so sandbox and findings are read from its words. */
#include "sandbox/report/warnings_upgrade.h"

#include <sys/file.h>

#include "base/alloc.h"
#include "base/fs.h"
#include "base/text.h"
#include "base/warnings.h"
#include "store/paths.h"
#include "workspace/watch.h"

/* The words of 0.1. They stay as they are when today's messages are reworded. */
#define BEFORE_NAME "sandbox '"
#define GIT_WARNING_START "these were added or changed while "

static void find_sandbox(const char *text, struct sandbox *ret)
{
    const char *mention = strstr(text, BEFORE_NAME), *start = mention ? mention + strlen(BEFORE_NAME) : "";
    AUTO_FREE char *name = xstrndup(start, strcspn(start, "'"));
    AUTO_ERROR struct error ignored = { 0 };
    if (!*name || sandbox_load(name, ret, &ignored) < 0)
        *ret = (struct sandbox){ .name = take_ptr(&name) };
}

/* After the first line, each is a finding or "and N more". */
static json_t *convert_git_warning(const struct sandbox *sandbox, const char *text)
{
    AUTO_STRV struct strv findings = { 0 };
    uint64_t unlisted = 0;
    for (struct slice rest = slice_of(strchrnul(text, '\n')), line, number; slice_take_field(&rest, '\n', &line);) {
        if (!slice_take_prefix(&line, "  "))
            continue;
        AUTO_FREE char *finding = slice_dup(line);
        if (!slice_take_prefix(&line, "and ") || !slice_take_field(&line, ' ', &number) ||
            !slice_to_uint(number, INT_MAX, &unlisted))
            strv_add_owned(&findings, take_ptr(&finding));
    }
    AUTO_FREE char *message = xstrndup(text, strcspn(text, "\n"));
    json_t *warning = warnings_new(sandbox->id ?: "", sandbox->name, WATCH_WARNING, message);
    json_object_update_new(
        warning, json_pack("{s:o, s:I}", "details", json_from_strv(&findings), "omitted", (json_int_t)unlisted));
    return warning;
}

static json_t *convert(struct slice stored)
{
    slice_take_prefix(&stored, "warning: ");
    AUTO_FREE char *raw = slice_dup(stored), *text = text_printable_lines(raw);
    AUTO_SANDBOX struct sandbox sandbox = { 0 };
    find_sandbox(text, &sandbox);
    return after_prefix(text, GIT_WARNING_START) ? convert_git_warning(&sandbox, text)
                                                 : warnings_new(sandbox.id ?: "", sandbox.name, "other", text);
}

/* A sandbox that was started before the upgrade may add to the file at any time, so it is emptied and not removed. */
void warnings_upgrade(void)
{
    AUTO_FREE char *path = path_in_data(OLD_NOTICES_FOLDER);
    AUTO_CLOSE int fd = open(path, O_RDWR | O_CLOEXEC);
    AUTO_BUF struct buf all = { 0 };
    if (fd < 0 || flock(fd, LOCK_EX) < 0 || read_all(fd, SIZE_MAX / 2, &all) < 0 || all.len == 0)
        return;
    bool stored = true;
    for (struct slice rest = buf_slice(&all), text; slice_take_field(&rest, '\0', &text);) {
        AUTO_JSON json_t *warning = convert(text);
        stored = warnings_add(warning) >= 0 && stored;
    }
    if (stored)
        (void)!ftruncate(fd, 0);
}

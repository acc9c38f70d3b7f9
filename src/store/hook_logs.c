#include "store/hook_logs.h"

#include "base/alloc.h"
#include "base/fs.h"
#include "base/text.h"
#include "store/paths.h"

char *hook_output_printable(struct slice bytes)
{
    AUTO_BUF struct buf text = { 0 };
    for (size_t i = 0; i < bytes.len; i++) {
        bool ends_line = bytes.data[i] == '\r' && i + 1 < bytes.len && bytes.data[i + 1] == '\n';
        if (bytes.data[i] == '\0')
            buf_add_str(&text, "\\x00");
        else if (!ends_line)
            buf_add(&text, bytes.data[i] == '\r' ? "\n" : bytes.data + i, 1);
    }
    return text_printable_lines(buf_str(&text));
}

int hook_log_open(int dir, const char *stage, size_t number, const char *title, struct error *err)
{
    AUTO_FREE char *path = xasprintf(HOOK_LOGS_FOLDER "/%s-%05zu", stage, number);
    AUTO_FREE char *shown = text_printable(title);
    AUTO_FREE char *heading = xasprintf("%s\n", shown);
    mkdirat(dir, HOOK_LOGS_FOLDER, 0700);
    AUTO_CLOSE int log = openat(dir, path, O_WRONLY | O_CREAT | O_TRUNC | O_CLOEXEC, 0600);
    int r = log < 0 ? negative_errno() : write_all(log, heading, strlen(heading));
    return r < 0 ? error_code(err, r, "cannot keep its output") : take_fd(&log);
}

void hook_logs_remove(int dir, const char *stage, size_t kept)
{
    for (size_t number = kept;; number++) {
        AUTO_FREE char *path = xasprintf(HOOK_LOGS_FOLDER "/%s-%05zu", stage, number);
        if (unlinkat(dir, path, 0) < 0)
            return;
    }
}

int hook_logs_read(int dir, json_t **ret, struct error *err)
{
    AUTO_STRV struct strv names = { 0 };
    AUTO_JSON json_t *logs = json_array();
    list_dir_at(dir, HOOK_LOGS_FOLDER, &names);
    STRV_EACH(name, &names) {
        AUTO_FREE char *path = xasprintf(HOOK_LOGS_FOLDER "/%s", name);
        AUTO_BUF struct buf text = { 0 };
        int r = read_file_at(dir, path, (size_t)HOOK_LOG_LIMIT * 2, &text);
        if (r < 0)
            return error_code(err, r, "cannot read the hook log %s", name);
        struct slice rest = buf_slice(&text), heading = rest;
        slice_take_field(&rest, '\n', &heading);
        AUTO_FREE char *hook = hook_output_printable(heading), *output = hook_output_printable(rest);
        json_array_append_new(logs, json_pack("{s:s, s:s}", "hook", hook, "output", output));
    }
    *ret = take_ptr(&logs);
    return 0;
}

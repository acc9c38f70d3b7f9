/* What a sandbox asked the user's SSH agent to sign. */
#include "base/fs.h"
#include "caps/ssh_agent/helper/journal.h"
#include "sandbox/kitbox.h"
#include "store/paths.h"

int kitbox_ssh_log(const struct sandbox *sandbox, json_t **ret, struct error *err)
{
    AUTO_CLOSE int dir = sandbox_open_dir(sandbox, err);
    if (dir < 0)
        return dir;
    AUTO_BUF struct buf text = { 0 };
    static const char *const files[] = { SSH_AGENT_LOG_FILE SERVICE_OLDER_JOURNAL_SUFFIX, SSH_AGENT_LOG_FILE };
    TABLE_EACH(file, files) {
        int r = read_file_at(dir, *file, 2 * (size_t)JOURNAL_FILE_LIMIT, &text);
        if (r < 0 && r != -ENOENT)
            return error_code(err, r, "cannot read %s", *file);
    }

    *ret = json_array();
    for (struct slice lines = buf_slice(&text), line; slice_take_field(&lines, '\n', &line);) {
        AUTO_JSON json_t *entry = json_loadb(line.data, line.len, 0, NULL);
        if (json_get_int(entry, "format") > JOURNAL_FORMAT)
            return error_set(err, -EPROTO, "the log was written by a newer kitbox; upgrade this one");
        if (entry)
            json_array_append(*ret, entry);
        else
            notice("warning: a line of the log is damaged");
    }
    return 0;
}

#include "caps/ssh_agent/helper/journal.h"

#include <stdio.h>
#include <time.h>

#include "base/alloc.h"
#include "base/fs.h"
#include "base/text.h"

int journal_add(int dir, json_t *entry)
{
    AUTO_FREE char *now = text_utc(time(NULL));
    json_object_update_new(entry, json_pack("{s:i, s:s}", "format", JOURNAL_FORMAT, "time", now));
    AUTO_FREE char *text = json_canonical(entry), *line = xasprintf("%s\n", text);

    struct stat st;
    if (fstatat(dir, JOURNAL_FILE, &st, 0) == 0 && (size_t)st.st_size + strlen(line) > JOURNAL_FILE_LIMIT &&
        renameat(dir, JOURNAL_FILE, dir, JOURNAL_OLDER_FILE) < 0)
        return negative_errno();
    AUTO_CLOSE int file = openat(dir, JOURNAL_FILE, O_WRONLY | O_CREAT | O_APPEND | O_CLOEXEC, 0600);
    return file < 0 ? negative_errno() : write_all(file, line, strlen(line));
}

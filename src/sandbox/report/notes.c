#include "sandbox/report/notes.h"

#include "base/alloc.h"
#include "base/digest.h"
#include "base/dirs.h"
#include "base/fs.h"
#include "base/ui.h"
#include "store/paths.h"

/* A file for each subject, named by its digest. It holds a digit, the enum audience, and the text. */

static char *path_of(const char *subject)
{
    AUTO_FREE char *data = dir_path(DIR_DATA), *digest = digest_of(slice_of(subject));
    return xasprintf("%s/" NOTES_FOLDER "/%s", data, digest_hex(digest));
}

void note_once(const char *subject, const char *format, ...)
{
    va_list args;
    va_start(args, format);
    AUTO_FREE char *text = xvasprintf(format, args);
    va_end(args);

    enum audience audience = ui_audience();
    AUTO_FREE char *path = path_of(subject), *record = xasprintf("%d%s", audience, text);
    AUTO_BUF struct buf last = { 0 };
    if (read_file_at(AT_FDCWD, path, strlen(record), &last) >= 0 && last.len > 0 && last.data[0] >= record[0] &&
        streq(last.data + 1, text))
        return;
    notice("%s", text);
    /* Asked again, because the notice may have failed to get out. */
    if (ui_audience() == AUDIENCE_NOBODY)
        return;
    /* Written in place: one that is cut short only has the note said again. */
    AUTO_ERROR struct error ignored = { 0 };
    AUTO_CLOSE int folder = dir_open(DIR_DATA, NOTES_FOLDER, &ignored);
    AUTO_CLOSE int file = folder < 0 ? folder : open(path, O_WRONLY | O_CREAT | O_TRUNC | O_CLOEXEC, 0600);
    if (file >= 0)
        write_all(file, record, strlen(record));
}

void note_withdraw(const char *subject)
{
    AUTO_FREE char *path = path_of(subject);
    unlink(path);
}

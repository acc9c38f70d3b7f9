#include "caps/ssh_agent/helper/journal.h"

#include "base/text.h"
#include "wire/service_helper.h"

int journal_add(int line, json_t *entry)
{
    AUTO_FREE char *now = text_utc(time(NULL));
    json_object_update_new(entry, json_pack("{s:i, s:s}", "format", JOURNAL_FORMAT, "time", now));
    AUTO_FREE char *text = json_canonical(entry);
    return service_record(line, text);
}

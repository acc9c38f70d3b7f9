/* Input: what the editor sends, a NUL, and what the adapter sends. The editor must get no request for host I/O. */
#include "base/json.h"
#include "fuzz.h"
#include "sandbox/acp_relay.h"

static void check_line(struct slice line)
{
    static const char *const keys[] = { "jsonrpc", "id", "method", "params", "result", "error" };
    AUTO_JSON json_t *message = json_loadb(line.data, line.len, JSON_REJECT_DUPLICATES | JSON_ALLOW_NUL, NULL);
    CHECK(json_is_object(message));
    for (size_t i = 0; i < line.len; i++)
        CHECK((unsigned char)line.data[i] >= ' ' && (unsigned char)line.data[i] < 0x80);

    const char *method = json_get_text(message, "method");
    CHECK(!json_object_get(message, "method") || json_get_str(message, "method"));
    CHECK(strcasestr(method, "fs/") != method && strcasestr(method, "terminal/") != method);
    TABLE_EACH(key, keys)
        json_object_del(message, *key);
    CHECK(json_object_size(message) == 0);
}

void fuzz(struct slice input)
{
    struct slice editor = slice_of("");
    slice_take_field(&input, '\0', &editor);
    AUTO_CLOSE int from_editor = file_of(editor), to_editor = file_of(slice_of(""));
    AUTO_CLOSE int from_adapter = file_of(input), lock = file_of(slice_of(""));
    struct streams streams = { from_editor, to_editor, -1 };
    CHECK(acp_relay(&streams, file_of(slice_of("")), from_adapter, lock, &(struct error){ 0 }) == 0);

    AUTO_BUF struct buf told = { 0 };
    read_back(to_editor, &told);
    for (struct slice lines = buf_slice(&told), line; slice_take_field(&lines, '\n', &line);)
        check_line(line);
}

/* Input: the size of the pieces, the detach keys on one line, and what a terminal sends. A job can make that reply. */
#include "fuzz.h"
#include "terminal/detach_keys.h"

void fuzz(struct slice input)
{
    size_t step = take_choice(&input, 8);
    AUTO_FREE char *spelling = take_text(&input, '\n');
    CLEANUP(detach_keys_free) struct detach_keys keys = { 0 };
    AUTO_ERROR struct error err = { 0 };
    if (!succeeded(detach_keys_parse(spelling, &keys, &err), &err))
        return;

    AUTO_BUF struct buf passed = { 0 };
    bool has_detached = false;
    for (struct slice rest = input; rest.len > 0 && !has_detached;)
        has_detached = detach_keys_feed(&keys, take_piece(&rest, step), &passed);
    if (!has_detached)
        detach_keys_release(&keys, &passed);
    CHECK(has_detached ? keys.count > 0 && passed.len + keys.count <= input.len : passed.len == input.len);
    CHECK(slice_equal(buf_slice(&passed), (struct slice){ input.data, passed.len }));
}

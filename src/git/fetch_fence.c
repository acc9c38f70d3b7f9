#include "git/fetch_fence.h"

#define HEADER "[fetch]\n"
#define SETTING "\trecurseSubmodules = false # kitbox removes this when the sandbox stops\n"

static const char *find_setting(struct slice text)
{
    static const char line[] = "\n" SETTING;
    const char *found = text.len > 0 ? memmem(text.data, text.len, line, strlen(line)) : NULL;
    return found ? found + 1 : NULL;
}

/* At the end, where it overrules all that the user has. */
bool git_config_fence(struct slice text, struct buf *out)
{
    if (find_setting(text))
        return false;
    buf_add(out, text.data, text.len);
    if (text.len > 0 && text.data[text.len - 1] != '\n')
        buf_add_char(out, '\n');
    buf_add_str(out, HEADER SETTING);
    return true;
}

/* The header stays if git has put another setting below it. */
bool git_config_unfence(struct slice text, struct buf *out)
{
    const char *setting = find_setting(text);
    if (!setting)
        return false;
    size_t before = (size_t)(setting - text.data), after = before + strlen(SETTING);
    bool ends_section = after == text.len || text.data[after] == '[';
    if (ends_section && before >= strlen(HEADER) && memcmp(setting - strlen(HEADER), HEADER, strlen(HEADER)) == 0)
        before -= strlen(HEADER);
    buf_add(out, text.data, before);
    buf_add(out, text.data + after, text.len - after);
    return true;
}

#include "isolate/memory_files.h"

#include "base/alloc.h"
#include "base/fs.h"
#include "isolate/cgroup.h"

enum {
    FILE_LIMIT = 64 << 10
};

uint64_t memory_number(const char *text, const char *key, uint64_t otherwise)
{
    for (struct slice lines = slice_of(text), line; slice_take_field(&lines, '\n', &line);) {
        if (!slice_take_prefix(&line, key))
            continue;
        struct slice rest = slice_trim(line), word;
        uint64_t number = 0;
        return slice_take_field(&rest, ' ', &word) && slice_to_uint(word, INT64_MAX, &number) ? number : otherwise;
    }
    return otherwise;
}

uint64_t memory_read_number(const char *folder, const char *file, const char *key, uint64_t otherwise)
{
    AUTO_FREE char *path = path_join(folder, file);
    AUTO_BUF struct buf text = { 0 };
    if (read_file_at(AT_FDCWD, path, FILE_LIMIT, &text) < 0)
        return otherwise;
    return memory_number(buf_str(&text), key, otherwise);
}

void memory_cgroups(pid_t pid, struct strv *folders)
{
    AUTO_FREE char *path = cgroup_of(pid, "memory") ?: cgroup_of(pid, NULL);
    while (path && path_is_within(path, CGROUP_ROOT)) {
        strv_add(folders, path);
        *strrchr(path, '/') = '\0';
    }
}

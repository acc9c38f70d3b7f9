/*
 * When memory runs out, the kernel kills the process with the most memory, after adding to each its score in thousandths
 * of all memory. These scores put a sandbox's processes before the host's, and in this order.
 */
#pragma once

#include <stdio.h>

#include "base/fs.h"

enum {
    OOM_SCORE_WORKLOAD = 1000, /* also a VM's QEMU and file servers */
    OOM_SCORE_MONITOR = 950,
    OOM_SCORE_INIT = 900, /* also a VM's keeper */
};

/* `process` is a folder in /proc. A writer with CAP_SYS_RESOURCE on the host also keeps it from going lower. */
static inline int oom_score_set(int dir, const char *process, int score)
{
    char path[64], text[16];
    snprintf(path, sizeof path, "%s/oom_score_adj", process);
    snprintf(text, sizeof text, "%d", score);
    return write_text_at(dir, path, text);
}

/* For a sandbox's first process, before it has children. kitbox-monitor tries again if this fails. */
static inline void oom_score_set_first(pid_t pid)
{
    char process[32];
    snprintf(process, sizeof process, "/proc/%d", pid);
    oom_score_set(AT_FDCWD, process, OOM_SCORE_INIT);
}

/* Returns `otherwise` for a process that is gone. */
static inline int oom_score_get(int dir, const char *process, int otherwise)
{
    char path[64];
    snprintf(path, sizeof path, "%s/oom_score_adj", process);
    AUTO_BUF struct buf text = { 0 };
    return read_file_at(dir, path, 16, &text) < 0 ? otherwise : (int)strtol(buf_str(&text), NULL, 10);
}

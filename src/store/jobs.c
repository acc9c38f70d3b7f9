#include "store/jobs.h"

#include "base/fs.h"
#include "base/list.h"
#include "base/text.h"
#include "store/paths.h"
#include "wire/job.h"

#define LIVE_FILE "live"

enum {
    FORMAT = 1,
    RECORD_LIMIT = 1 << 20,
};

/* "12.run" gives 12 and "run". */
static bool parse_name(const char *name, uint32_t *ret_id, const char **ret_suffix)
{
    const char *dot = strchr(name, '.');
    uint64_t id;
    if (!dot || !slice_to_uint((struct slice){ name, (size_t)(dot - name) }, INT32_MAX, &id))
        return false;
    *ret_id = (uint32_t)id;
    *ret_suffix = dot + 1;
    return true;
}

static bool is_record(const char *suffix)
{
    return streq(suffix, "run") || streq(suffix, "exec");
}

static char *record_name(const json_t *job)
{
    return xasprintf("%u.%s", job_id(job), json_get_text(job, "kind"));
}

char *job_screen_name(uint32_t id)
{
    return xasprintf("%u.screen", id);
}

int jobs_open(int sandbox_dir)
{
    return open_dir_at(sandbox_dir, JOBS_FOLDER);
}

struct job_journal job_journal_open(int sandbox_dir)
{
    struct job_journal journal = { .dir = -1, .live = -1 };
    AUTO_STRV struct strv names = { 0 };
    list_dir_at(sandbox_dir, JOBS_FOLDER, &names);
    STRV_EACH(name, &names) {
        uint32_t id;
        const char *suffix;
        if (parse_name(name, &id, &suffix))
            journal.last_id = MAX(journal.last_id, id);
    }
    return journal;
}

static int make_folder(struct job_journal *journal, int sandbox_dir)
{
    if (journal->live >= 0)
        return 0;
    if (mkdirat(sandbox_dir, JOBS_FOLDER, 0700) < 0 && errno != EEXIST)
        return negative_errno();
    AUTO_CLOSE int dir = jobs_open(sandbox_dir);
    if (dir < 0)
        return dir;
    journal->live = openat(dir, LIVE_FILE, O_RDWR | O_CREAT | O_CLOEXEC, 0600);
    if (journal->live < 0)
        return negative_errno();
    journal->dir = take_fd(&dir);
    return 0;
}

static int set_lock(const struct job_journal *journal, uint32_t id, short type)
{
    struct flock lock = { .l_type = type, .l_start = id, .l_len = 1 };
    return fcntl(journal->live, F_SETLK, &lock) < 0 ? negative_errno() : 0;
}

static int append_line(int dir, const json_t *job, json_t *owned, int flags)
{
    AUTO_JSON json_t *entry = owned;
    AUTO_FREE char *name = record_name(job), *text = json_canonical(entry), *line = xasprintf("%s\n", text);
    AUTO_CLOSE int file = openat(dir, name, O_WRONLY | O_APPEND | O_CLOEXEC | flags, 0600);
    return file < 0 ? negative_errno() : write_all(file, line, strlen(line));
}

static bool has_output(const struct strv *names, uint32_t id)
{
    STRV_EACH(name, names) {
        uint32_t other;
        const char *suffix;
        if (parse_name(name, &other, &suffix) && other == id && !is_record(suffix))
            return true;
    }
    return false;
}

static void remove_job(int dir, const struct strv *names, uint32_t id)
{
    /* The record goes last, so that nothing is left behind without one. */
    for (int pass = 0; pass < 2; pass++)
        STRV_EACH(name, names) {
            uint32_t other;
            const char *suffix;
            if (parse_name(name, &other, &suffix) && other == id && is_record(suffix) == (pass == 1))
                unlinkat(dir, name, 0);
        }
}

struct ended_job {
    uint32_t id;
    int64_t ended_ns;
};

static int compare_ends(const void *a, const void *b)
{
    const struct ended_job *first = a, *second = b;
    if (first->ended_ns != second->ended_ns)
        return first->ended_ns < second->ended_ns ? -1 : 1;
    return first->id < second->id ? -1 : 1;
}

/* Only jobs of the same sort push each other out, so a script's many short runs leave an agent's answer alone. */
static void drop_oldest(int dir, const json_t *job, const json_t *running)
{
    AUTO_STRV struct strv names = { 0 };
    list_dir_at(dir, ".", &names);
    const char *kind = json_get_text(job, "kind");
    LIST_TYPE(struct ended_job) ended = { 0 };
    for (size_t i = 0; names.len >= JOBS_KEPT && i < names.len; i++) {
        uint32_t id;
        const char *suffix;
        struct stat st;
        if (!parse_name(names.items[i], &id, &suffix) || !streq(suffix, kind))
            continue;
        AUTO_FREE char *key = xasprintf("%u", id);
        bool is_same_sort = streq(kind, "exec") || has_output(&names, id) == json_get_bool(job, "held");
        if (is_same_sort && !json_object_get(running, key) && fstatat(dir, names.items[i], &st, 0) == 0)
            LIST_ADD(&ended, { id, (int64_t)st.st_mtim.tv_sec * 1000000000 + st.st_mtim.tv_nsec });
    }
    if (ended.len >= JOBS_KEPT)
        qsort(ended.items, ended.len, sizeof *ended.items, compare_ends);
    for (size_t i = 0; i + JOBS_KEPT <= ended.len; i++)
        remove_job(dir, &names, ended.items[i].id);
    free(ended.items);
}

int job_journal_begin(struct job_journal *journal, int sandbox_dir, const json_t *job, const json_t *running,
                      struct error *err)
{
    int r = make_folder(journal, sandbox_dir);
    if (r == 0)
        r = set_lock(journal, job_id(job), F_WRLCK);
    if (r < 0)
        return error_code(err, r, "cannot store the job");
    drop_oldest(journal->dir, job, running);
    json_t *start =
        json_pack("{s:i, s:s, s:s, s:b, s:b, s:O*}", "format", FORMAT, "command", json_get_text(job, "command"),
                  "started", json_get_text(job, "started"), "terminal", json_get_bool(job, "terminal"), "held",
                  json_get_bool(job, "held"), "closing", json_object_get(job, "closing"));
    r = append_line(journal->dir, job, start, O_CREAT | O_EXCL);
    if (r == 0)
        return 0;
    AUTO_FREE char *name = record_name(job);
    unlinkat(journal->dir, name, 0);
    job_journal_release(journal, job_id(job));
    return error_code(err, r, "cannot store the job");
}

int job_journal_end(const struct job_journal *journal, const json_t *job, int status, bool timed_out, struct error *err)
{
    AUTO_FREE char *now = text_utc(time(NULL));
    json_t *end = json_pack("{s:i, s:b, s:s}", "exitCode", status, "timedOut", timed_out, "finished", now);
    int r = append_line(journal->dir, job, end, 0);
    return r < 0 ? error_code(err, r, "cannot store the status of job %u", job_id(job)) : 0;
}

void job_journal_release(const struct job_journal *journal, uint32_t id)
{
    set_lock(journal, id, F_UNLCK);
}

bool job_is_running(int dir, uint32_t id)
{
    AUTO_CLOSE int live = openat(dir, LIVE_FILE, O_RDONLY | O_CLOEXEC);
    struct flock lock = { .l_type = F_WRLCK, .l_start = id, .l_len = 1 };
    return live >= 0 && fcntl(live, F_GETLK, &lock) == 0 && lock.l_type != F_UNLCK;
}

/* A crash can leave a line torn, which then counts as not written. */
static int read_record(int dir, const char *name, json_t *job, struct error *err)
{
    /* The lock is read first: the end is written before it falls. */
    bool is_running = job_is_running(dir, job_id(job));
    AUTO_BUF struct buf text = { 0 };
    int r = read_file_at(dir, name, RECORD_LIMIT, &text);
    if (r < 0)
        return r == -ENOENT ? 0 : error_code(err, r, "cannot read the record of job %u", job_id(job));
    for (struct slice rest = buf_slice(&text), line; slice_take_field(&rest, '\n', &line);) {
        AUTO_JSON json_t *entry = json_loadb(line.data, line.len, 0, NULL);
        json_object_update_missing(job, entry);
        if (is_running)
            break;
    }
    if (json_get_int(job, "format") > FORMAT)
        return error_set(err, -EPROTO, "job %u was stored by a newer kitbox; upgrade to read it", job_id(job));
    if (!is_running && !json_is_integer(json_object_get(job, "exitCode")))
        json_object_set_new(job, "exitCode", json_integer(JOB_STATUS_LOST));
    return 0;
}

int jobs_read(int dir, json_t *jobs, struct error *err)
{
    AUTO_STRV struct strv names = { 0 };
    int r = list_dir_at(dir, ".", &names);
    if (r < 0 && r != -ENOENT)
        return error_code(err, r, "cannot list the jobs");
    STRV_EACH(name, &names) {
        uint32_t id;
        const char *suffix;
        if (!parse_name(name, &id, &suffix) || !is_record(suffix))
            continue;
        AUTO_JSON json_t *job = json_pack("{s:I, s:s}", "id", (json_int_t)id, "kind", suffix);
        r = read_record(dir, name, job, err);
        if (r < 0)
            return r;
        size_t place = json_array_size(jobs);
        while (place > 0 && job_id(json_array_get(jobs, place - 1)) > id)
            place--;
        if (json_object_get(job, "format"))
            json_array_insert(jobs, place, job);
    }
    return 0;
}

void job_sync(int dir, uint32_t id)
{
    static const char *const suffixes[] = { "run", "exec", "screen" };
    TABLE_EACH(suffix, suffixes) {
        AUTO_FREE char *name = xasprintf("%u.%s", id, *suffix);
        AUTO_CLOSE int file = openat(dir, name, O_RDONLY | O_CLOEXEC);
        if (file >= 0)
            fsync(file);
    }
    fsync(dir);
}

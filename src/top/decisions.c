#include "top/decisions.h"

#include "base/fs.h"
#include "base/list.h"
#include "store/network_log.h"
#include "store/record.h"
#include "top/task.h"

enum {
    INTERVAL_US = 250000,
    RECENT_MS = 3600 * 1000, /* a log that has been quiet for longer is not held open */
};

struct source {
    char *id, *name;
    struct network_log_reader reader;
    bool is_recent;
};

typedef LIST_TYPE(struct source) source_list;

static void source_free(struct source *source)
{
    free(source->id);
    free(source->name);
    network_log_reader_free(&source->reader);
}

static void source_list_free(source_list *sources)
{
    LIST_EACH(source, sources)
        source_free(source);
    free(sources->items);
}

static void add_if_recent(source_list *sources, const char *id, const char *name)
{
    AUTO_FREE char *relative = path_of_sandbox(id);
    AUTO_FREE char *folder = path_in_data(relative);
    AUTO_CLOSE int dir = open_dir_at(AT_FDCWD, folder);
    int64_t since = network_log_now() - RECENT_MS;
    struct stat st;
    if (dir < 0 || fstatat(dir, NETWORK_LOG_FILE, &st, 0) < 0 || st.st_mtime < since / 1000)
        return;
    LIST_EACH(source, sources) {
        if (streq(source->id, id)) {
            source->is_recent = true;
            return;
        }
    }
    LIST_ADD(sources, { xstrdup(id), xstrdup(name), NETWORK_LOG_READER(take_fd(&dir)), true });
    sources->items[sources->len - 1].reader.since = since;
}

static int find_sources(source_list *sources, struct error *err)
{
    AUTO_STRV struct strv names = { 0 }, ids = { 0 };
    int r = sandbox_list_names_and_ids(&names, &ids, err);
    if (r < 0)
        return r;
    LIST_EACH(source, sources)
        source->is_recent = false;
    for (size_t i = 0; i < ids.len; i++)
        add_if_recent(sources, ids.items[i], names.items[i]);
    return 0;
}

static void keep_latest(json_t *entry, void *entries)
{
    json_array_append(entries, entry);
    if (json_array_size(entries) > DECISIONS_KEPT)
        json_array_remove(entries, 0);
}

static int send_news(struct source *source, struct error *err)
{
    AUTO_JSON json_t *entries = json_array();
    int r = network_log_read(&source->reader, keep_latest, entries, err);
    if (r < 0)
        return error_wrap(err, r, "sandbox '%s'", source->name);
    JSON_EACH(entry, entries)
        json_object_set_new(entry, "sandbox", json_string(source->name));
    if (json_array_size(entries) > 0)
        task_send(take_ptr(&entries));
    return 0;
}

/* Sends what is new, and then lets go of the logs that are quiet or gone. */
static int take_turn(source_list *sources, struct error *err)
{
    int r = find_sources(sources, err);
    for (size_t i = sources->len; r >= 0 && i-- > 0;) {
        r = send_news(&sources->items[i], err);
        if (sources->items[i].is_recent)
            continue;
        source_free(&sources->items[i]);
        LIST_REMOVE(sources, i);
    }
    return r;
}

int decisions_follow(UNUSED const json_t *unused, struct error *err)
{
    CLEANUP(source_list_free) source_list sources = { 0 };
    for (;; usleep(INTERVAL_US)) {
        int r = take_turn(&sources, err);
        if (r < 0)
            return r;
    }
}

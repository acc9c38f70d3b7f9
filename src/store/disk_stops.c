#include "store/disk_stops.h"

#include "base/alloc.h"
#include "base/fs.h"
#include "linux/disk_reserve.h"
#include "store/paths.h"

enum {
    STOPS_FORMAT = 1,
    FILE_LIMIT = 1 << 20,
    MOST_STOPS = 2, /* after the first, the user may still start it as usual, to delete files */
};

/* Null if there is none. The file is not synced, so a crash may leave it damaged, and then it counts for nothing. */
static json_t *load(int dir)
{
    AUTO_BUF struct buf text = { 0 };
    if (read_file_at(dir, DISK_STOPS_FILE, FILE_LIMIT, &text) < 0)
        return NULL;
    return json_loads(buf_str(&text), 0, NULL);
}

static void store(int dir, json_t *disks)
{
    AUTO_JSON json_t *record = json_pack("{s:i, s:O}", "format", STOPS_FORMAT, "disks", disks);
    AUTO_FREE char *text = json_canonical(record);
    int r = replace_file_at(dir, DISK_STOPS_FILE, slice_of(text), 0600, false);
    if (r < 0)
        notice("cannot write " DISK_STOPS_FILE ": %s", strerror(-r));
}

void disk_stops_note(int dir, const char *path, bool had_room)
{
    struct statfs now;
    if (statfs(path, &now) < 0)
        return;
    AUTO_JSON json_t *record = load(dir), *disks = json_object();
    json_object_update(disks, json_object_get(record, "disks"));
    json_t *earlier = had_room ? NULL : json_object_get(disks, path);
    if (earlier)
        json_object_set_new(earlier, "stops", json_integer(json_get_int(earlier, "stops") + 1));
    else
        json_object_set_new(disks, path,
                            json_pack("{s:i, s:I, s:I}", "stops", 1, "bytes", (json_int_t)disk_room_bytes(&now).free,
                                      "inodes", (json_int_t)disk_room_inodes(&now).free));
    store(dir, disks);
}

static bool is_below(struct disk_room room, json_int_t at_first_stop)
{
    return room.free < MIN(room.reserve, (uint64_t)at_first_stop);
}

static bool still_lacks_room(const char *path, const json_t *entry)
{
    struct statfs now;
    if (statfs(path, &now) < 0)
        return false;
    return is_below(disk_room_bytes(&now), json_get_int(entry, "bytes")) ||
           is_below(disk_room_inodes(&now), json_get_int(entry, "inodes"));
}

int disk_stops_check(const struct sandbox *sandbox, int dir, struct error *err)
{
    AUTO_JSON json_t *record = load(dir), *standing = json_object();
    if (json_get_int(record, "format") > STOPS_FORMAT)
        return error_refuse(err, "the " DISK_STOPS_FILE " of sandbox '%s' is from a newer kitbox; upgrade kitbox",
                            sandbox->name);
    json_t *disks = json_object_get(record, "disks");
    JSON_EACH_KEY(path, entry, disks) {
        bool used_up = json_get_int(entry, "stops") >= MOST_STOPS;
        if (used_up && still_lacks_room(path, entry))
            return error_refuse(err,
                                "sandbox '%s' is not started, because it was stopped twice for filling the disk of %s. "
                                "Make room there, or delete its files with 'kitbox exec --rescue %s rm FILE'",
                                sandbox->name, path, sandbox->name);
        if (!used_up && disk_reserve_is_reached(path))
            json_object_set(standing, path, entry);
    }
    if (json_object_size(standing) < json_object_size(disks))
        store(dir, standing);
    return 0;
}

/* Getting files and commits between the host and a sandbox. */
#include <libgen.h>

#include "base/fs.h"
#include "caps/launch.h"
#include "control/control.h"
#include "linux/disk_reserve.h"
#include "sandbox/attach.h"
#include "sandbox/kitbox.h"
#include "wire/walk.h"
#include "workspace/exposure.h"

/* What the copy is called inside a folder; "." puts only its contents there. The sandbox has no say in it. */
static char *copy_name(const char *source)
{
    AUTO_FREE char *copy = xstrdup(source);
    const char *name = basename(copy);
    return xstrdup(streq(name, "/") || streq(name, "..") ? "." : name);
}

static int copy_in(int stream, const char *source, const char *real, struct error *err)
{
    AUTO_FREE char *parent = xstrdup(real), *name = copy_name(real);
    AUTO_CLOSE int dir = open_without_links(dirname(parent), O_PATH | O_DIRECTORY);
    if (dir < 0)
        return error_code(err, dir, "cannot read %s", source);
    int r = walk_send(stream, &(struct walk_source){ dir, name, source }, err);
    if (r < 0 && r != -EPIPE)
        return r;
    r = message_receive_reply(stream, "the sandbox", NULL, NULL, err);
    return r < 0 ? error_wrap(err, r, "in the sandbox") : 0;
}

static int check_room(void *floor, int fd, uint64_t bytes, struct error *err)
{
    return disk_floor_check(floor, fd, bytes, err);
}

/* An earlier copy can have left a link of the sandbox's, at the very name that the user is about to copy to. */
static int check_destination(const char *destination, struct error *err)
{
    AUTO_FREE char *path = xstrdup(destination);
    for (size_t len = strlen(path); len > 1 && path[len - 1] == '/'; len--)
        path[len - 1] = '\0';
    struct stat st;
    if (lstat(path, &st) == 0 && S_ISLNK(st.st_mode))
        return error_refuse(err, "%s is a symbolic link; name the place that it leads to", path);
    return 0;
}

static int copy_out(int stream, const char *destination, const char *real, const char *name, struct error *err)
{
    int r = disk_reserve_check(err);
    if (r < 0)
        return r;
    const char *slash = strrchr(destination, '/');
    AUTO_FREE char *place = xasprintf("%s%s", real, streq(slash, "/") || streq(slash, "/.") ? "/" : "");
    struct disk_floor floor = { 0 };
    return walk_extract(stream, place, true, name, &(struct walk_room){ check_room, &floor }, err);
}

static int copy(const struct copy_request *request, const struct sandbox *sandbox, int control, struct error *err)
{
    bool inward = request->into_sandbox;
    const char *on_host = inward ? request->source : request->destination;
    const char *inside = inward ? request->destination : request->source;
    AUTO_FREE char *real = NULL, *name = copy_name(request->source);
    int r = exposure_resolve(on_host, request->follow_link && inward, &real, err);
    if (r < 0)
        return r;
    AUTO_LAUNCH struct launch launch = { 0 };
    r = launch_prepare(sandbox, request->user, NULL, &launch, err);
    if (r < 0)
        return r;

    json_t *message =
        json_pack("{s:s, s:s, s:s, s:s, s:s*, s:b}", "op", inward ? "put" : "get", "path", *inside ? inside : ".",
                  "name", name, "user", launch.user, "cwd", launch.cwd, "follow", request->follow_link);
    exec_add_umask(&launch, message);
    AUTO_CLOSE int stream = control_ask_init(control, message, 0, err);
    if (stream < 0)
        return stream;
    return inward ? copy_in(stream, on_host, real, err) : copy_out(stream, on_host, real, name, err);
}

int kitbox_copy(struct sandbox *sandbox, const struct copy_request *request, struct error *err)
{
    AUTO_CLOSE int control = attach_sandbox(sandbox, &(struct attach_mode){ .rescue = true }, err);
    if (control < 0)
        return control;
    int r = request->into_sandbox ? 0 : check_destination(request->destination, err);
    if (r < 0)
        return r;
    r = copy(request, sandbox, control, err);
    if (r < 0 || !request->into_sandbox)
        return r;
    return control_call(control, CONTROL_OP("settle"), NULL, err);
}

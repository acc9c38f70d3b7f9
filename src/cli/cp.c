#include <libgen.h>

#include "base/alloc.h"
#include "base/fs.h"
#include "caps/launch.h"
#include "cli/commands.h"
#include "control/control.h"
#include "linux/disk_reserve.h"
#include "sandbox/attach.h"
#include "sandbox/create/naming.h"
#include "wire/walk.h"
#include "workspace/exposure.h"

/* The path in SANDBOX:PATH, or null for a path on the host. */
static const char *inner_path(const char *operand)
{
    size_t len = strcspn(operand, ":/");
    return operand[len] == ':' && len > 0 && operand[0] != '.' ? operand + len + 1 : NULL;
}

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

static int copy(const struct args *args, const struct sandbox *sandbox, int control, struct error *err)
{
    const char *source = args->operands.items[0], *destination = args->operands.items[1];
    const char *from = inner_path(source), *path = from ?: inner_path(destination);
    AUTO_FREE char *name = copy_name(from ?: source);
    AUTO_LAUNCH struct launch launch = { 0 };
    bool follow = args_flag(args, "follow-link");
    AUTO_FREE char *real = NULL;
    int r = exposure_resolve(from ? destination : source, follow && !from, &real, err);
    if (r == 0)
        r = launch_prepare(sandbox, args_value(args, "user"), NULL, &launch, err);
    if (r < 0)
        return r;

    json_t *request =
        json_pack("{s:s, s:s, s:s, s:s, s:s*, s:b}", "op", from ? "get" : "put", "path", streq(path, "") ? "." : path,
                  "name", name, "user", launch.user, "cwd", launch.cwd, "follow", follow);
    AUTO_CLOSE int stream = control_ask_init(control, request, 0, err);
    if (stream < 0)
        return stream;
    if (!from)
        return copy_in(stream, source, real, err);
    const char *slash = strrchr(destination, '/');
    AUTO_FREE char *place = xasprintf("%s%s", real, streq(slash, "/") || streq(slash, "/.") ? "/" : "");
    struct disk_floor floor = { 0 };
    return disk_reserve_check(err)
               ?: walk_extract(stream, place, true, name, &(struct walk_room){ check_room, &floor }, err);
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

static int run(const struct args *args, struct error *err)
{
    const char *source = args->operands.items[0], *destination = args->operands.items[1];
    if (!inner_path(source) == !inner_path(destination))
        return error_set(err, -EINVAL,
                         "exactly one of SRC and DST must be SANDBOX:PATH; write a host path that has "
                         "a colon as ./PATH");
    if (streq(source, "-") || streq(destination, "-") || !*source || !*destination)
        return error_set(err, -EINVAL, "cp takes paths; for a tar stream, use 'kitbox exec -i SANDBOX tar'");
    const char *inner = inner_path(source) ? source : destination;
    AUTO_FREE char *name = xstrndup(inner, strcspn(inner, ":"));
    AUTO_SANDBOX struct sandbox sandbox = { 0 };
    int r = naming_find(name, &sandbox, err);
    AUTO_CLOSE int control = r < 0 ? r : attach_sandbox(&sandbox, &(struct attach_mode){ .rescue = true }, err);
    r = control >= 0 && inner == source ? check_destination(destination, err) : MIN(control, 0);
    if (r == 0)
        r = copy(args, &sandbox, control, err);
    return r < 0 || inner == source ? r : control_call(control, CONTROL_OP("settle"), NULL, err);
}

static const struct cli_option options[] = {
    { "follow-link", 'L', NULL, "If SRC is a symbolic link, copy what it leads to" },
    { "user", 'u', "USER[:GROUP]", "Write into the sandbox as this user" },
    { 0 },
};

const struct command command_cp = {
    .name = "cp",
    .summary = "Copy files between the host and a sandbox",
    .usage = "SANDBOX:SRC DST | SRC SANDBOX:DST",
    .details = "If DST is a folder, SRC goes inside it; SRC/. copies only the contents. A relative path in the\n"
               "sandbox starts at its first workspace. Set-id bits, devices, pipes and sockets are left behind.",
    .options = options,
    .min_operands = 2,
    .max_operands = 2,
    .run = run,
};

#include "base/programs.h"

#include <link.h>

#include "base/alloc.h"
#include "base/dirs.h"
#include "base/env.h"
#include "base/fs.h"

/* Only the tarball has this folder. */
#define LIBRARIES "lib/"

/* KITBOX_HELD_PROGRAMS names the held files, with ":" between them. Their descriptors are in that order from here on. */
enum {
    FIRST_HANDED_DOWN = HELPER_CHANNEL_FD + 1,
    MAX_HELD = 256,
};

static struct strv held_names; /* relative to the programs' folder */
static int held_fds[MAX_HELD];

static void add(const char *name, int fd)
{
    held_fds[held_names.len] = fd;
    strv_add(&held_names, name);
}

static void hold(int folder, const char *name)
{
    int fd = held_names.len < MAX_HELD ? openat(folder, name, O_PATH | O_CLOEXEC) : -1;
    if (fd >= 0)
        add(name, fd);
}

static int open_folder(void)
{
    AUTO_FREE char *path = dir_program("");
    return open(path, O_PATH | O_DIRECTORY | O_CLOEXEC);
}

void programs_hold(const char *const *names)
{
    AUTO_CLOSE int folder = open_folder();
    for (; *names; names++)
        hold(folder, *names);
    AUTO_STRV struct strv libraries = { 0 };
    list_dir_at(folder, LIBRARIES, &libraries);
    STRV_EACH(library, &libraries) {
        AUTO_FREE char *name = xasprintf(LIBRARIES "%s", library);
        if (strstr(library, ".so") && !strchr(library, ':'))
            hold(folder, name);
    }
}

void programs_inherit(void)
{
    struct slice rest = slice_of(env_text(ENV_KITBOX_HELD_PROGRAMS)), field;
    for (int fd = FIRST_HANDED_DOWN; held_names.len < MAX_HELD && slice_take_field(&rest, ':', &field); fd++) {
        AUTO_FREE char *name = slice_dup(field);
        if (fcntl(fd, F_SETFD, FD_CLOEXEC) == 0)
            add(name, fd);
    }
    env_set(ENV_KITBOX_HELD_PROGRAMS, NULL);
}

static bool all_are_in_place(void)
{
    AUTO_CLOSE int folder = held_names.len > 0 ? open_folder() : -1;
    for (size_t i = 0; i < held_names.len; i++) {
        struct stat held, named;
        if (fstat(held_fds[i], &held) < 0 || fstatat(folder, held_names.items[i], &named, 0) < 0 ||
            held.st_dev != named.st_dev || held.st_ino != named.st_ino)
            return false;
    }
    return true;
}

static char *path_in_child(size_t index)
{
    return xasprintf("/proc/self/fd/%zu", FIRST_HANDED_DOWN + index);
}

static int find_loader(struct dl_phdr_info *program, UNUSED size_t size, void *ret)
{
    for (const ElfW(Phdr) *header = program->dlpi_phdr; header < program->dlpi_phdr + program->dlpi_phnum; header++)
        if (header->p_type == PT_INTERP)
            /* NOLINTNEXTLINE(performance-no-int-to-ptr): the loader gives addresses as numbers */
            *(const char **)ret = (const char *)(program->dlpi_addr + header->p_vaddr);
    return 1;
}

/* The loader searches no folder for a library that is loaded already. Unlike LD_PRELOAD, its option reaches no child. */
static void add_loader(struct strv *argv)
{
    AUTO_STRV struct strv libraries = { 0 };
    for (size_t i = 0; i < held_names.len; i++)
        if (after_prefix(held_names.items[i], LIBRARIES))
            strv_add_owned(&libraries, path_in_child(i));
    const char *loader = NULL;
    dl_iterate_phdr(find_loader, (void *)&loader);
    if (libraries.len == 0 || !loader)
        return;
    strv_add(argv, loader);
    strv_add(argv, "--preload");
    strv_add_owned(argv, strv_join(&libraries, ":"));
}

static int spawn_held(size_t index, const struct spawn *how, pid_t *ret_pid, struct error *err)
{
    AUTO_STRV struct strv argv = { 0 }, env = { 0 };
    add_loader(&argv);
    strv_add_owned(&argv, path_in_child(index));
    /* No helper reads its arguments. This one is for `ps`. */
    strv_add(&argv, held_names.items[index]);

    AUTO_FREE char *names = strv_join(&held_names, ":");
    strv_add_owned(&env, xasprintf("%s=%s", env_name(ENV_KITBOX_HELD_PROGRAMS), names));
    for (const char *const *variable = env_all(); *variable; variable++)
        strv_add(&env, *variable);

    int fds[FIRST_HANDED_DOWN + MAX_HELD];
    memcpy(fds, how->fds, FIRST_HANDED_DOWN * sizeof *fds);
    memcpy(fds + FIRST_HANDED_DOWN, held_fds, held_names.len * sizeof *fds);
    struct spawn spawn = *how;
    spawn.argv = (const char *const *)argv.items;
    spawn.env = (const char *const *)env.items;
    spawn.fds = fds;
    spawn.fd_count = FIRST_HANDED_DOWN + held_names.len;
    int r = spawn_process(&spawn, ret_pid, err);
    return r < 0 ? error_wrap(err, r, "%s has been replaced since the sandbox started", held_names.items[index]) : 0;
}

int programs_spawn(const char *name, const struct spawn *how, pid_t *ret_pid, struct error *err)
{
    for (size_t i = 0; i < held_names.len; i++)
        if (streq(held_names.items[i], name) && !all_are_in_place())
            return spawn_held(i, how, ret_pid, err);
    AUTO_FREE char *path = dir_program(name);
    struct spawn spawn = *how;
    spawn.argv = (const char *const[]){ path, NULL };
    return spawn_process(&spawn, ret_pid, err);
}

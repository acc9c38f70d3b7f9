/*
 * The `runc` that an engine finds first. It gives each container the sandbox's CA, in two ways. Variables name a bundle
 * in /dev, which is a tmpfs and so ends up in no image. And for clients that obey no variable, the CA is lent to the
 * container's own stores for as long as it runs (init/engine_trust.h).
 *
 * containerd calls `create`, `start` and `delete`, and `docker commit` adds `pause` and `resume`. Podman does the same,
 * and BuildKit calls `run`. The container's id is the last argument of each.
 */
#include <signal.h>
#include <sys/prctl.h>
#include <sys/wait.h>

#include "base/alloc.h"
#include "base/fs.h"
#include "compose/environment.h"
#include "init/engine.h"
#include "init/engine_trust.h"
#include "init/trust.h"
#include "init/trust_files.h"
#include "trust/variables.h"

#define BUNDLE_INSIDE "/dev/kitbox-ca.crt"
#define PYTHON_INSIDE "/dev/kitbox-python"
/* Holds a folder for each container, with its bundle and its loan. */
#define CONTAINERS ENGINE_TOOLS "/containers"

struct call {
    const char *verb;
    const char *bundle, *process; /* the values of these options, or null */
    char *folder;
};

static void read_call(char **argv, struct call *call)
{
    static const char *const verbs[] = { "create", "run", "exec", "pause", "resume", "delete" };
    char **word = argv + 1;
    for (; word[0] && word[1]; word++) {
        TABLE_EACH(verb, verbs)
            if (!call->verb && streq(*word, *verb))
                call->verb = *verb;
        if (streq(*word, "--bundle") || streq(*word, "-b"))
            call->bundle = word[1];
        if (streq(*word, "--process"))
            call->process = word[1];
    }
    const char *id = *word ?: "";
    if (!*id || id[0] == '.' || strchr(id, '/'))
        call->verb = NULL;
    call->folder = path_join(CONTAINERS, id);
}

static void add_variable(json_t *env, const char *name, const char *value)
{
    AUTO_FREE char *start = xasprintf("%s=", name);
    JSON_EACH(setting, env)
        if (after_prefix(json_string_value(setting) ?: "", start))
            return;
    json_array_append_new(env, json_sprintf("%s%s", start, value));
}

static void add_variables(json_t *process)
{
    json_t *env = json_object_get(process, "env");
    TRUST_VARIABLES_EACH(variable)
    if (variable->names_bundle && variable->value)
        add_variable(env, variable->name, BUNDLE_INSIDE);
    add_variable(env, "PYTHONPATH", PYTHON_INSIDE);
}

static void add_mount(json_t *config, const char *source, const char *destination)
{
    if (access(source, F_OK) == 0)
        json_array_append_new(json_object_get(config, "mounts"),
                              json_pack("{s:s, s:s, s:s, s:[s, s]}", "destination", destination, "type", "bind",
                                        "source", source, "options", "bind", "ro"));
}

/* The sandbox's roots and the image's, since the variables make clients pass over the image's own bundle. */
static int write_bundle(const char *root, const char *path)
{
    AUTO_BUF struct buf bundle = { 0 }, own = { 0 };
    int r = store_read(TRUST_BUNDLE_PATH, &bundle);
    if (r < 0)
        return r;
    AUTO_STRV struct strv candidates = { 0 };
    AUTO_CLOSE int dir = open_dir_at(AT_FDCWD, root);
    trust_list_bundles(&candidates);
    STRV_EACH(candidate, &candidates) {
        AUTO_CLOSE int place = own.len > 0 ? -1 : open_in_root(dir, candidate, O_PATH, 0);
        if (place >= 0)
            store_read(FD_PATH(place), &own);
    }
    struct pem_block block;
    for (struct slice rest = buf_slice(&own); pem_take_certificate(&rest, &block);)
        if (!memmem(buf_str(&bundle), bundle.len, block.whole.data, block.whole.len))
            buf_add(&bundle, block.whole.data, block.whole.len);
    return store_write(path, buf_slice(&bundle));
}

static bool prepare_container(const struct call *call)
{
    AUTO_FREE char *path = path_join(call->bundle, "config.json");
    AUTO_JSON json_t *config = json_load_file(path, 0, NULL);
    if (!config)
        return false;
    json_t *process = json_object_get(config, "process");
    const char *given = json_get_text(json_object_get(config, "root"), "path");
    AUTO_FREE char *root = given[0] == '/' ? xstrdup(given) : path_join(call->bundle, given);
    AUTO_FREE char *bundle = path_join(call->folder, "bundle.crt"), *loan_path = path_join(call->folder, "loan");
    AUTO_JSON json_t *loan = container_plan_loan(root, process);
    bool recorded = write_bundle(root, bundle) == 0 && json_dump_file(loan, loan_path, JSON_COMPACT) == 0;
    add_mount(config, recorded ? bundle : TRUST_BUNDLE_PATH, BUNDLE_INSIDE);
    add_mount(config, TRUST_PYTHON_FOLDER, PYTHON_INSIDE);
    add_variables(process);
    /* A rootless engine can record nothing, and its containers make do with the variables. */
    bool is_rootless = access(ENGINE_TOOLS, W_OK) < 0;
    return json_dump_file(config, path, JSON_COMPACT) == 0 && (recorded || is_rootless);
}

static bool prepare_process(const char *path)
{
    AUTO_JSON json_t *process = json_load_file(path, 0, NULL);
    if (!process)
        return false;
    add_variables(process);
    return json_dump_file(process, path, JSON_COMPACT) == 0;
}

static int wait_for(pid_t child)
{
    int status;
    if (child < 0 || TEMP_FAILURE_RETRY(waitpid(child, &status, 0)) < 0)
        return 1;
    return WIFEXITED(status) ? WEXITSTATUS(status) : 128 + WTERMSIG(status);
}

static void change_stores(const struct call *call, int (*change)(const json_t *loan), const char *purpose)
{
    AUTO_FREE char *path = path_join(call->folder, "loan");
    AUTO_JSON json_t *loan = json_load_file(path, 0, NULL);
    if (!loan)
        return;
    pid_t child = fork();
    if (child == 0)
        _exit(change(loan) < 0);
    if (wait_for(child) != 0)
        notice("cannot %s the container's trust stores", purpose);
}

static void lend(const struct call *call)
{
    change_stores(call, container_lend_ca, "add the sandbox's CA to");
}

static void take_back(const struct call *call)
{
    change_stores(call, container_take_back_ca, "remove the sandbox's CA from");
}

static void run_unless_ours(struct slice folder, const char *name, char **argv)
{
    AUTO_FREE char *path = xasprintf("%.*s/%s", SLICE_ARGS(folder), name);
    struct stat found, ours;
    if (stat(path, &found) == 0 && stat(ENGINE_RUNC, &ours) == 0 &&
        (found.st_dev != ours.st_dev || found.st_ino != ours.st_ino)) {
        argv[0] = path;
        execv(path, argv);
    }
}

/* Podman gives its runtime no PATH, and may have come with crun alone. */
static int become_runc(char **argv)
{
    static const char *const names[] = { "runc", "crun" };
    AUTO_FREE char *folders = xasprintf("%s:" STANDARD_PATH, getenv("PATH") ?: "");
    TABLE_EACH(name, names)
        for (struct slice rest = slice_of(folders), folder; slice_take_field(&rest, ':', &folder);)
            run_unless_ours(folder, *name, argv);
    notice("neither runc nor crun is installed");
    return 127;
}

/* Runs runc as a child, to which it passes on every signal. */
static int run_to_end(char **argv)
{
    sigset_t all, usual;
    sigfillset(&all);
    sigprocmask(SIG_BLOCK, &all, &usual);
    pid_t child = fork();
    if (child == 0) {
        prctl(PR_SET_PDEATHSIG, SIGKILL);
        sigprocmask(SIG_SETMASK, &usual, NULL);
        _exit(become_runc(argv));
    }
    for (siginfo_t ended = { 0 }; child > 0 && ended.si_pid == 0;) {
        int number = sigwaitinfo(&all, NULL);
        if (number > 0 && number != SIGCHLD)
            kill(child, number);
        if (waitid(P_PID, (id_t)child, &ended, WEXITED | WNOHANG | WNOWAIT) < 0)
            break;
    }
    return wait_for(child);
}

int engine_runc(char **argv)
{
    struct call call = { 0 };
    read_call(argv, &call);
    AUTO_FREE char *folder = call.folder;
    bool creates = call.bundle && (streq(call.verb, "create") || streq(call.verb, "run"));
    mode_t mask = umask(022);
    if ((creates && !prepare_container(&call)) || (call.process && !prepare_process(call.process)))
        notice("cannot add the sandbox's CA to the container");
    umask(mask);
    if (creates || streq(call.verb, "resume"))
        lend(&call);
    if (streq(call.verb, "pause"))
        take_back(&call);
    if (!streq(call.verb, "run") && !streq(call.verb, "delete"))
        return become_runc(argv);

    int status = run_to_end(argv);
    take_back(&call);
    remove_tree_at(AT_FDCWD, folder);
    return status;
}

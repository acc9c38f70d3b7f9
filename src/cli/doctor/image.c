#include <dlfcn.h>
#include <gnu/lib-names.h>
#include <link.h>

#include "base/alloc.h"
#include "base/distro.h"
#include "base/env.h"
#include "base/fs.h"
#include "base/process.h"
#include "build/builder.h"
#include "cli/doctor/doctor.h"
#include "image/manifest.h"
#include "image/protocol.h"

/* As the built-in recipes do, it runs a step as a second user, with the builder's own network set-up. */
#define TRIAL_RECIPE                                                                                                   \
    "FROM scratch\n"                                                                                                   \
    "COPY --chown=1000:1000 program /program\n"                                                                        \
    "USER 1000:1000\n"                                                                                                 \
    "RUN [\"/program\", \"--version\"]\n"

enum {
    PROGRAM_MAX_BYTES = 16 << 20,
    SHOWN_LINES = 3,
};

int trial_begin(struct trial *trial, struct error *err)
{
    store_sweep();
    int r = store_work_begin(NULL, &trial->work, err);
    if (r < 0)
        return r;
    trial->folder = realpath(FD_PATH(trial->work.dir), NULL);
    return trial->folder ? 0 : error_errno(err, "cannot find the image store");
}

void trial_end(struct trial *trial)
{
    store_work_end(&trial->work);
    free(take_ptr(&trial->folder));
}

/* Runs in a child, whose data folder is `home`. */
static int unpack_a_layer(void *home, struct error *err)
{
    env_set(ENV_KITBOX_HOME, home);
    AUTO_JSON json_t *request = json_pack("{ss s{ss} si}", "op", "stage", "files", "/etc/note", "trial", "mtime", 0);
    AUTO_JSON json_t *reply = NULL;
    int r = image_ask_helper(request, -1, &reply, err);
    if (r < 0)
        return r;
    struct idmap map;
    idmap_for_host(AGENT_ID, AGENT_ID, &map);
    AUTO_JSON json_t *layers = json_pack("[O]", json_object_get(reply, "layer"));
    return image_unpack("a trial image", layers, &map, &(struct pull_options){ PULL_NEVER, true }, err);
}

int check_images(char **ret_finding, struct error *err)
{
    AUTO_TRIAL struct trial trial = TRIAL_INIT;
    int r = trial_begin(&trial, err);
    if (r == 0)
        r = run_forked(unpack_a_layer, trial.folder, err);
    if (r < 0)
        return r;
    *ret_finding = xstrdup("a layer was unpacked");
    return FINE;
}

/* With no network there is no base image. The dynamic linker is a program that needs no other file. */
static int write_context(int dir, struct error *err)
{
    void *linker = dlopen(LD_SO, RTLD_LAZY | RTLD_NOLOAD);
    struct link_map *loaded = NULL;
    if (!linker || dlinfo(linker, RTLD_DI_LINKMAP, &loaded) < 0)
        return error_set(err, -ENOENT, "cannot find " LD_SO);
    AUTO_BUF struct buf program = { 0 };
    int r = read_file_at(AT_FDCWD, loaded->l_name, PROGRAM_MAX_BYTES, &program);
    dlclose(linker);
    if (r < 0)
        return error_code(err, r, "cannot read " LD_SO);
    if (mkdirat(dir, BUILDER_CONTEXT, 0755) < 0)
        return error_errno(err, "cannot write to the image store");
    r = replace_file_at(dir, BUILDER_CONTEXT "/program", buf_slice(&program), 0700, false);
    if (r == 0 && fchmodat(dir, BUILDER_CONTEXT "/program", 0755, 0) < 0)
        r = negative_errno();
    return r < 0 ? error_code(err, r, "cannot write to the image store") : 0;
}

static int try_builder(const struct builder *builder, struct error *err)
{
    AUTO_TRIAL struct trial trial = TRIAL_INIT;
    int r = trial_begin(&trial, err);
    if (r == 0)
        r = write_context(trial.work.dir, err);
    if (r < 0)
        return r;
    AUTO_FREE char *platform = xasprintf("linux/%s", host_architecture);
    struct builder_job job = { .recipe = TRIAL_RECIPE,
                               .dir = trial.work.dir,
                               .folder = trial.folder,
                               .platform = platform,
                               .no_cache = true,
                               .quiet = true };
    AUTO_IMAGE struct image image = { 0 };
    return builder_run(builder, &job, &image, err);
}

/* The end of a builder's output has the cause. */
static char *last_lines(const char *text)
{
    AUTO_STRV struct strv lines = { 0 };
    for (struct slice rest = slice_of(text), line; slice_take_field(&rest, '\n', &line);)
        if (slice_trim(line).len > 0)
            strv_add_owned(&lines, slice_dup(slice_trim(line)));
    AUTO_BUF struct buf joined = { 0 };
    for (size_t i = lines.len - MIN(lines.len, SHOWN_LINES); i < lines.len; i++)
        buf_printf(&joined, "%s%s", joined.len > 0 ? " | " : "", lines.items[i]);
    return buf_take(&joined);
}

static char *advice_for(const struct builder *builder)
{
    if (builder->kind != BUILDER_BUILDAH && builder->kind != BUILDER_PODMAN)
        return xstrdup("");
    struct idmap map;
    idmap_for_host(AGENT_ID, AGENT_ID, &map);
    if (map.kind == IDMAP_SINGLE)
        return xstrdup(". It needs a subuid range; see 'users'");
    AUTO_FREE char *command =
        distro_install_command((struct package_names){ .debian = "crun passt slirp4netns netavark nftables",
                                                       .fedora = "crun passt netavark",
                                                       .arch = "crun passt netavark" });
    return xasprintf(". If it lacks a runtime or a network helper: %s", command);
}

/* `host` and published Kits need no builder, so a host without one is only limited. */
int check_builder(char **ret_finding, UNUSED struct error *err)
{
    AUTO_ERROR struct error problem = { 0 };
    struct builder builder;
    if (builder_find((struct builder_needs){ 0 }, &builder, &problem) < 0) {
        *ret_finding = take_ptr(&problem.message);
        return LIMITED;
    }
    if (try_builder(&builder, &problem) < 0) {
        AUTO_FREE char *cause = last_lines(problem.message), *advice = advice_for(&builder);
        *ret_finding = xasprintf("%s fails a trial build (%s)%s", builder.title, cause, advice);
        return LIMITED;
    }
    *ret_finding = xasprintf("%s built a trial image", builder.title);
    return FINE;
}

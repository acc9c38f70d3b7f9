#include <sys/mman.h>

#include "base/alloc.h"
#include "base/env.h"
#include "base/fs.h"
#include "base/text.h"
#include "build/builder_call.h"

enum {
    SHOWN_OUTPUT_BYTES = 64 << 10,
};

void builder_add_words(struct strv *argv, const char *const *words)
{
    for (; *words; words++)
        strv_add(argv, *words);
}

void builder_add_options(const struct builder_call *call, struct strv *argv)
{
    strv_add_owned(argv, xasprintf("--platform=%s", call->job->platform));
    JSON_EACH_KEY(name, value, call->job->args)
        strv_add_owned(argv, xasprintf("--build-arg=%s=%s", name, json_string_value(value)));
    if (call->job->no_cache)
        strv_add(argv, "--no-cache");
}

static void call_free(struct builder_call *call)
{
    free(call->id);
    free(call->label);
    strv_free(&call->env);
}

static void copy_environment(const struct builder *builder, struct strv *env)
{
    /* buildah refuses the first beside --timestamp, and the second would switch Docker to another builder. */
    for (const char *const *setting = env_all(); *setting; setting++)
        if (!after_prefix(*setting, "SOURCE_DATE_EPOCH=") && !after_prefix(*setting, "DOCKER_BUILDKIT="))
            strv_add(env, *setting);
    if (builder->kind == BUILDER_DOCKER_LEGACY)
        strv_add(env, "DOCKER_BUILDKIT=0");
}

/* What a quiet builder has printed last, on lines of its own. `log` is -1 for one that was not quiet. */
static void add_tail(int log, struct buf *message)
{
    AUTO_BUF struct buf text = { 0 };
    off_t size = lseek(log, 0, SEEK_END);
    if (size > 0 && lseek(log, MAX(size - SHOWN_OUTPUT_BYTES, 0), SEEK_SET) >= 0)
        read_all(log, SHOWN_OUTPUT_BYTES, &text);
    struct slice said = slice_trim(buf_slice(&text));
    if (said.len > 0)
        buf_printf(message, "\n%.*s", SLICE_ARGS(said));
}

static int failure(const struct builder *builder, int status, int log, struct error *err)
{
    AUTO_BUF struct buf message = { 0 };
    buf_printf(&message, "its recipe failed: %s exited with status %d", builder->title, status);
    add_tail(log, &message);
    if (builder->kind == BUILDER_DOCKER_LEGACY) {
        AUTO_FREE char *command = buildx_install_command();
        buf_printf(&message, "\nOptions such as RUN --mount and COPY --chmod need buildx: %s", command);
    }
    return error_set(err, -EIO, "%s", buf_str(&message));
}

static void drop_label(json_t *config)
{
    json_t *labels = json_object_get(config, "Labels");
    json_object_del(labels, BUILDER_LABEL);
    if (json_object_size(labels) == 0)
        json_object_del(config, "Labels");
}

int builder_run(const struct builder *builder, const struct builder_job *job, struct image *ret, struct error *err)
{
    AUTO_CLOSE int hidden = job->quiet ? memfd_create("builder", MFD_CLOEXEC) : -1;
    CLEANUP(call_free)
    struct builder_call call = {
        .builder = builder,
        .job = job,
        .output = job->outline ? "outline" : "image",
        .id = text_random_hex(12),
        .log = hidden >= 0 ? hidden : STDERR_FILENO,
    };
    call.label = xasprintf(BUILDER_LABEL "=%s", call.id);
    copy_environment(builder, &call.env);
    int r = idmap_remove_tree(job->dir, call.output, err);
    if (r < 0)
        return r;

    bool is_docker = builder->kind != BUILDER_BUILDAH && builder->kind != BUILDER_PODMAN;
    int status = is_docker ? docker_run(&call, ret, err) : buildah_run(&call, ret, err);
    if (status < 0)
        return status;
    if (status > 0)
        return failure(builder, status, hidden, err);
    drop_label(ret->config);
    return 0;
}

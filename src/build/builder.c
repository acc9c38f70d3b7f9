#include "build/builder.h"

#include <sys/mman.h>

#include "base/alloc.h"
#include "base/fs.h"
#include "base/process.h"
#include "base/text.h"

enum {
    PROBE_TIMEOUT_MS = 20000,
    SHOWN_OUTPUT_BYTES = 64 << 10,
    /* As 1000 * major + minor. */
    OLDEST_BUILDAH = 1028,
    BUILDAH_WITH_HEREDOCS = 1035, /* 1.33 brought them, but Debian's and Ubuntu's 1.33 and 1.34 lack them */
    OLDEST_BUILDX = 13,           /* BuildKit has rewrite-timestamp since that version; only the client can be asked */
};

/* The first MAJOR.MINOR that the command prints, or -1 when it does not run. */
static int version_of(const char *const *argv)
{
    AUTO_ERROR struct error ignored = { 0 };
    AUTO_BUF struct buf output = { 0 }, errors = { 0 };
    struct capture capture = { .output = &output, .errors = &errors, .limit = 1 << 16, .timeout_ms = PROBE_TIMEOUT_MS };
    if (spawn_capture(argv, &capture, &ignored) != 0)
        return -1;
    char *end;
    unsigned long major = strtoul(buf_str(&output) + strcspn(buf_str(&output), "0123456789"), &end, 10);
    unsigned long minor = *end == '.' ? strtoul(end + 1, NULL, 10) : 0;
    return (int)(MIN(major, 999) * 1000 + MIN(minor, 999));
}

int builder_find(const struct recipe *recipe, enum builder *ret, struct error *err)
{
    const char *wanted = getenv("KITBOX_BUILDER") ?: "";
    if (*wanted && !streq(wanted, "buildah") && !streq(wanted, "buildx"))
        return error_set(err, -EINVAL, "KITBOX_BUILDER is buildah or buildx, not \"%s\"", wanted);
    int needed = recipe->has_heredoc ? BUILDAH_WITH_HEREDOCS : OLDEST_BUILDAH;
    int buildah = streq(wanted, "buildx") ? -1 : version_of((const char *[]){ "buildah", "--version", NULL });
    *ret = buildah >= needed ? BUILDER_BUILDAH : BUILDER_BUILDX;
    if (buildah >= needed)
        return 0;
    int buildx = streq(wanted, "buildah") ? -1 : version_of((const char *[]){ "docker", "buildx", "version", NULL });
    if (buildx >= OLDEST_BUILDX)
        return 0;

    int found = buildah >= 0 ? buildah : buildx;
    AUTO_FREE char *why =
        found < 0 ? xasprintf("its recipe needs a builder, and %s was found",
                              *wanted ? "not the one in KITBOX_BUILDER" : "none")
                  : xasprintf("%s %d.%d is too old for its recipe%s", buildah >= 0 ? "buildah" : "buildx", found / 1000,
                              found % 1000, buildah >= 0 && recipe->has_heredoc ? ", which has a heredoc" : "");
    return error_set(err, -ENOTSUP, "%s; install buildah 1.%d or later, or Docker with buildx 0.%d or later", why,
                     needed % 1000, OLDEST_BUILDX);
}

static void add_all(struct strv *argv, const char *const *words)
{
    for (; *words; words++)
        strv_add(argv, *words);
}

static void buildah_command(const struct builder_job *job, struct strv *argv)
{
    add_all(argv, (const char *[]){ "buildah", "build", "--format=oci", "--identity-label=false", NULL });
    strv_add_owned(argv, xasprintf("--timestamp=%lld", job->epoch));
    strv_add_owned(argv, xasprintf("--disable-compression=%s", job->compress ? "false" : "true"));
    strv_add_owned(argv, xasprintf("--tag=oci:%s", job->layout));
    if (job->keep_steps)
        add_all(argv, (const char *[]){ "--layers", "--force-rm", NULL });
    if (job->pull_always || job->pull_never)
        strv_add(argv, job->pull_always ? "--pull=always" : "--pull=never");
}

static void buildx_command(const struct builder_job *job, struct strv *argv)
{
    add_all(argv, (const char *[]){ "docker", "buildx", "build", "--provenance=false", "--sbom=false", NULL });
    strv_add_owned(argv, xasprintf("--build-arg=SOURCE_DATE_EPOCH=%lld", job->epoch));
    strv_add_owned(argv, xasprintf("--output=type=oci,tar=false,rewrite-timestamp=true,\"dest=%s\"", job->layout));
    if (job->pull_always)
        strv_add(argv, "--pull");
}

static char *tail_of(int log)
{
    AUTO_BUF struct buf text = { 0 };
    off_t size = lseek(log, 0, SEEK_END);
    if (lseek(log, MAX(size - SHOWN_OUTPUT_BYTES, 0), SEEK_SET) >= 0)
        read_all(log, SHOWN_OUTPUT_BYTES, &text);
    return slice_dup(slice_trim(buf_slice(&text)));
}

int builder_run(enum builder builder, const struct builder_job *job, struct error *err)
{
    if (builder == BUILDER_BUILDX && job->pull_never)
        return error_set(err, -ENOTSUP, "docker buildx cannot keep to --pull never; leave that out, or use buildah");
    AUTO_STRV struct strv argv = { 0 }, env = { 0 };
    (builder == BUILDER_BUILDAH ? buildah_command : buildx_command)(job, &argv);
    strv_add_owned(&argv, xasprintf("--platform=%s", job->platform));
    strv_add_owned(&argv, xasprintf("--file=%s", job->recipe));
    JSON_EACH_KEY(name, value, job->args)
        strv_add_owned(&argv, xasprintf("--build-arg=%s=%s", name, json_string_value(value)));
    if (job->no_cache)
        strv_add(&argv, "--no-cache");
    strv_add(&argv, job->context);

    /* buildah refuses this variable beside --timestamp. */
    for (char **setting = environ; *setting; setting++)
        if (!after_prefix(*setting, "SOURCE_DATE_EPOCH="))
            strv_add(&env, *setting);
    AUTO_CLOSE int log = job->quiet ? memfd_create("builder", MFD_CLOEXEC) : -1;
    int output = log >= 0 ? log : STDERR_FILENO;
    struct spawn spawn = { .argv = (const char *const *)argv.items,
                           .env = (const char *const *)env.items,
                           .fds = (const int[]){ -1, output, output },
                           .fd_count = 3 };
    pid_t pid;
    int r = spawn_process(&spawn, &pid, err);
    int status = r < 0 ? r : spawn_wait(pid);
    if (r < 0 || status == 0)
        return r;
    AUTO_FREE char *said = log >= 0 ? tail_of(log) : xstrdup("");
    return error_set(err, -EIO, "its recipe failed: %s exited with status %d%s%s%s",
                     builder == BUILDER_BUILDAH ? "buildah" : "docker buildx", status, *said ? "\n" : "", said,
                     builder == BUILDER_BUILDX ? "\nIf its driver has no OCI exporter, run: docker buildx create --use"
                                               : "");
}

/*
 * Chooses a builder. Being installed is not enough: Docker's client may have no daemon, or be Podman under that name.
 * So each is asked about itself, and one that will not do leaves its reason for the error.
 */
#include <stdio.h>

#include "base/alloc.h"
#include "base/distro.h"
#include "base/env.h"
#include "base/process.h"
#include "build/builder_call.h"

enum {
    PROBE_TIMEOUT_MS = 30000,
    PROBE_MAX_BYTES = 1 << 20,
    SHOWN_REASON_BYTES = 300,
    /* As 1000 * major + minor. */
    OLDEST_BUILDAH = 1028,
    BUILDAH_WITH_HEREDOCS = 1035, /* 1.33 brought them, but Debian's and Ubuntu's 1.33 and 1.34 lack them */
    OLDEST_BUILDX = 10,           /* the first with --provenance */
};

enum verdict {
    UNFIT,
    LAST_RESORT, /* it cannot build every recipe */
    FIT,
};

struct search {
    struct builder_needs needs;
    const char *wanted; /* "" for any */
    struct strv reasons;
    bool has_old_buildah; /* so the distribution's package would not help */
    bool has_podman;      /* it has been judged, perhaps under the name docker */
};

struct answer {
    int status; /* negative when the program did not run to its end */
    struct buf output, errors;
    struct error problem;
};

static void answer_free(struct answer *answer)
{
    buf_free(&answer->output);
    buf_free(&answer->errors);
    error_clear(&answer->problem);
}
#define AUTO_ANSWER CLEANUP(answer_free)

static void ask(const char *const *argv, struct answer *ret)
{
    struct capture capture = {
        .output = &ret->output, .errors = &ret->errors, .limit = PROBE_MAX_BYTES, .timeout_ms = PROBE_TIMEOUT_MS
    };
    ret->status = spawn_capture(argv, &capture, &ret->problem);
}

/* The first MAJOR.MINOR in the text. */
static int version_in(const char *text)
{
    char *end;
    unsigned long major = strtoul(text + strcspn(text, "0123456789"), &end, 10);
    unsigned long minor = *end == '.' ? strtoul(end + 1, NULL, 10) : 0;
    return (int)(MIN(major, 999) * 1000 + MIN(minor, 999));
}

static void describe(struct builder *builder, const char *name, int version, const char *remark)
{
    snprintf(builder->title, sizeof builder->title, "%s %d.%d%s", name, version / 1000, version % 1000, remark);
}

/* Takes ownership of `reason`. */
static enum verdict reject(struct search *search, char *reason)
{
    strv_add_owned(&search->reasons, reason);
    return UNFIT;
}

/* The last line, since warnings come before the error. */
static char *complaint_of(const struct answer *answer)
{
    if (answer->status < 0)
        return xstrdup(answer->problem.message);
    struct slice said = slice_trim(buf_slice(&answer->errors)), line = slice_of("it gives no reason");
    while (slice_take_field(&said, '\n', &line))
        continue;
    return xstrndup(line.data, MIN(line.len, SHOWN_REASON_BYTES));
}

static enum verdict reject_broken(struct search *search, const char *name, const struct answer *answer)
{
    if (answer->status == -ENOENT)
        return UNFIT;
    AUTO_FREE char *complaint = complaint_of(answer);
    return reject(search, xasprintf("%s does not work (%s)", name, complaint));
}

static enum verdict judge_buildah_version(struct search *search, const struct builder *builder, int version)
{
    bool lacks_heredocs = search->needs.heredocs && version < BUILDAH_WITH_HEREDOCS;
    if (version < OLDEST_BUILDAH || lacks_heredocs) {
        search->has_old_buildah = true;
        return reject(search, xasprintf("%s is too old%s", builder->title,
                                        lacks_heredocs ? " for its recipe, which has a heredoc" : ""));
    }
    /* Without a subuid range, no step can use a second user, as apt does. */
    struct idmap map;
    idmap_for_host(AGENT_ID, AGENT_ID, &map);
    return map.kind == IDMAP_SINGLE ? LAST_RESORT : FIT;
}

static enum verdict try_buildah(struct search *search, struct builder *ret)
{
    AUTO_ANSWER struct answer version = { 0 }, info = { 0 };
    ask((const char *[]){ "buildah", "--version", NULL }, &version);
    if (version.status != 0)
        return reject_broken(search, "buildah", &version);
    int number = version_in(buf_str(&version.output));
    *ret = (struct builder){ .kind = BUILDER_BUILDAH, .program = "buildah" };
    describe(ret, "buildah", number, "");
    enum verdict verdict = judge_buildah_version(search, ret, number);
    if (verdict == UNFIT)
        return UNFIT;
    ask((const char *[]){ "buildah", "info", NULL }, &info);
    return info.status == 0 ? verdict : reject_broken(search, ret->title, &info);
}

/* Docker and Podman both answer this with a JSON object, each in its own form. */
static json_t *ask_for_info(const char *program, struct answer *answer)
{
    ask((const char *[]){ program, "info", "--format", "{{json .}}", NULL }, answer);
    return json_load_bounded(buf_slice(&answer->output), 0, NULL);
}

static const char *buildah_inside(const json_t *info)
{
    return json_get_str(json_object_get(info, "host"), "buildahVersion");
}

static enum verdict judge_podman(struct search *search, const char *program, const json_t *info, struct builder *ret)
{
    search->has_podman = true;
    *ret = (struct builder){ .kind = BUILDER_PODMAN, .program = program };
    describe(ret, "Podman", version_in(json_get_text(json_object_get(info, "version"), "Version")), "");
    if (json_get_bool(json_object_get(info, "host"), "serviceIsRemote"))
        return reject(search, xasprintf("%s is a remote client, and cannot write to this host's files", ret->title));
    return judge_buildah_version(search, ret, version_in(buildah_inside(info)));
}

static enum verdict try_podman(struct search *search, struct builder *ret)
{
    if (search->has_podman)
        return UNFIT;
    AUTO_ANSWER struct answer answer = { 0 };
    AUTO_JSON json_t *info = ask_for_info("podman", &answer);
    if (!buildah_inside(info))
        return reject_broken(search, "Podman", &answer);
    return judge_podman(search, "podman", info, ret);
}

/* Of the builder that buildx would use, or "" when it does not say. */
static char *buildx_driver(void)
{
    AUTO_ANSWER struct answer answer = { 0 };
    ask((const char *[]){ "docker", "buildx", "inspect", NULL }, &answer);
    for (struct slice rest = buf_slice(&answer.output), line; slice_take_field(&rest, '\n', &line);)
        if (slice_take_prefix(&line, "Driver:"))
            return slice_dup(slice_trim(line));
    return xstrdup("");
}

static bool has_containerd_store(const json_t *info)
{
    JSON_EACH(pair, json_object_get(info, "DriverStatus"))
        if (json_has_str(pair, "driver-type") && json_has_str(pair, "io.containerd.snapshotter.v1"))
            return true;
    return false;
}

static enum verdict reject_lost_daemon(struct search *search, const json_t *info, const struct answer *answer)
{
    const char *reported = json_string_value(json_array_get(json_object_get(info, "ServerErrors"), 0));
    AUTO_FREE char *complaint = reported ? xstrndup(reported, SHOWN_REASON_BYTES) : complaint_of(answer);
    return reject(search, xasprintf("Docker's daemon cannot be reached (%s): start it with 'sudo systemctl start "
                                    "docker', or join its group with 'sudo usermod -aG docker $USER' and log in again",
                                    complaint));
}

char *buildx_install_command(void)
{
    return distro_install_command(
        (struct package_names){ .debian = "docker-buildx", .fedora = "docker-buildx", .arch = "docker-buildx" });
}

static enum verdict judge_legacy_docker(struct search *search, const json_t *info, struct builder *ret)
{
    ret->kind = BUILDER_DOCKER_LEGACY;
    describe(ret, "Docker", version_in(json_get_text(info, "ServerVersion")), " without buildx");
    if (!search->needs.heredocs && !streq(search->wanted, "buildx"))
        return LAST_RESORT;
    AUTO_FREE char *command = buildx_install_command();
    return reject(search, xasprintf("Docker lacks buildx 0.%d or later%s (%s)", OLDEST_BUILDX,
                                    search->needs.heredocs ? ", which a heredoc needs" : "", command));
}

static enum verdict judge_docker(struct search *search, const json_t *info, const struct answer *answer,
                                 struct builder *ret)
{
    AUTO_ANSWER struct answer version = { 0 };
    ask((const char *[]){ "docker", "buildx", "version", NULL }, &version);
    int number = version.status == 0 ? version_in(buf_str(&version.output)) : 0;
    AUTO_FREE char *driver = number >= OLDEST_BUILDX ? buildx_driver() : xstrdup("");
    bool needs_daemon = !streq(driver, "remote") && !streq(driver, "kubernetes");
    if (needs_daemon && !*json_get_text(info, "ServerVersion"))
        return reject_lost_daemon(search, info, answer);
    if (search->needs.pull_never)
        return reject(search, xstrdup("Docker cannot keep to --pull never, so leave that out"));

    *ret = (struct builder){ .program = "docker" };
    if (number < OLDEST_BUILDX)
        return judge_legacy_docker(search, info, ret);
    bool in_daemon = streq(driver, "docker") || !*driver;
    bool is_classic = in_daemon && !has_containerd_store(info);
    ret->kind = is_classic ? BUILDER_BUILDX_CLASSIC : BUILDER_BUILDX;
    describe(ret, "docker buildx", number, is_classic ? " on the classic image store" : "");
    return FIT;
}

static enum verdict try_docker(struct search *search, struct builder *ret)
{
    AUTO_ANSWER struct answer answer = { 0 };
    AUTO_JSON json_t *info = ask_for_info("docker", &answer);
    if (answer.status == -ENOENT)
        return UNFIT;
    if (!buildah_inside(info))
        return judge_docker(search, info, &answer, ret);
    if (streq(search->wanted, "buildx"))
        return reject(search, xstrdup("this host's docker command is Podman, which has no buildx"));
    return judge_podman(search, "docker", info, ret);
}

static char *install_advice(const struct search *search)
{
    static const struct package_names podman = { .debian = "podman", .fedora = "podman", .arch = "podman" };
    static const struct package_names buildah = { .debian = "buildah", .fedora = "buildah", .arch = "buildah" };
    /* Ubuntu 22.04's buildah and Podman are too old for any recipe, and 24.04's for a heredoc. */
    static const struct package_names any = {
        .debian = "buildah", .ubuntu = "docker.io docker-buildx", .fedora = "buildah", .arch = "buildah"
    };
    static const struct package_names docker = { .debian = "docker.io docker-buildx",
                                                 .fedora = "moby-engine docker-buildx",
                                                 .arch = "docker docker-buildx" };
    if (search->has_old_buildah || streq(search->wanted, "buildx") || streq(search->wanted, "docker"))
        return distro_install_command(docker);
    if (streq(search->wanted, "podman"))
        return distro_install_command(podman);
    return distro_install_command(*search->wanted || search->needs.pull_never ? buildah : any);
}

static int none_fits(const struct search *search, struct error *err)
{
    AUTO_BUF struct buf message = { 0 };
    if (search->reasons.len == 0)
        buf_printf(&message, "no builder was found. ");
    STRV_EACH(reason, &search->reasons)
        buf_printf(&message, "%s. ", reason);
    if (*search->wanted)
        buf_printf(&message, "KITBOX_BUILDER allows only %s. ", search->wanted);
    AUTO_FREE char *command = install_advice(search);
    return error_set(err, -ENOTSUP, "%sThis needs %s, or Docker with buildx: %s", buf_str(&message),
                     search->needs.heredocs ? "buildah 1.35 or Podman 5.0 or later"
                                            : "buildah 1.28 or Podman 4.3 or later",
                     command);
}

static void search_free(struct search *search)
{
    strv_free(&search->reasons);
}

int builder_find(struct builder_needs needs, struct builder *ret, struct error *err)
{
    static const struct {
        const char *name, *other_name;
        enum verdict (*try)(struct search *search, struct builder *ret);
    } candidates[] = {
        { "buildah", NULL, try_buildah },
        { "docker", "buildx", try_docker },
        { "podman", NULL, try_podman },
    };
    CLEANUP(search_free) struct search search = { .needs = needs, .wanted = env_text(ENV_KITBOX_BUILDER) };
    enum verdict best = UNFIT;
    bool is_known = false;
    TABLE_EACH(candidate, candidates) {
        if (*search.wanted && !streq(search.wanted, candidate->name) && !streq(search.wanted, candidate->other_name))
            continue;
        is_known = true;
        struct builder builder = { 0 };
        enum verdict verdict = candidate->try(&search, &builder);
        /* Among last resorts Docker wins, as it has every user id. */
        if (verdict > best || (verdict == LAST_RESORT && builder.kind == BUILDER_DOCKER_LEGACY)) {
            best = verdict;
            *ret = builder;
        }
        if (best == FIT)
            break;
    }
    if (!is_known)
        return error_set(err, -EINVAL, "KITBOX_BUILDER is buildah, podman, docker or buildx, not \"%s\"",
                         search.wanted);
    return best == UNFIT ? none_fits(&search, err) : 0;
}

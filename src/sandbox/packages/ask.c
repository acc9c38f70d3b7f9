#include <sys/socket.h>

#include "base/alloc.h"
#include "base/clock.h"
#include "base/digest.h"
#include "base/dirs.h"
#include "base/fs.h"
#include "base/text.h"
#include "caps/launch.h"
#include "compose/plan.h"
#include "sandbox/manage.h"
#include "sandbox/packages/sources.h"
#include "store/paths.h"
#include "store/state.h"
#include "wire/init.h"

enum {
    ANSWER_LIMIT = 64 << 10,
    PATIENCE_S = 120, /* enough for npm under software emulation */
};

/* Prints one URL on each line, without its login. A manager that is absent adds none. */
static const char question[] =
    "{ npm config list -l | sed -n 's/^\\(@[^ ]*:\\)\\{0,1\\}registry = \"\\(.*\\)\"$/\\2/p'\n"
    "python3 -c '\n"
    "from pip._internal.commands import create_command\n"
    "from pip._internal.models.index import PyPI\n"
    "options = create_command(\"install\").parse_args([])[0]\n"
    "for url in [options.index_url, *options.extra_index_urls, *options.find_links]:\n"
    "    print(url)\n"
    "    if url.rstrip(\"/\") == PyPI.simple_url:\n"
    "        print(\"https://\" + PyPI.file_storage_domain)\n"
    "'\n"
    "apt-get indextargets --no-release-info --format '$(REPO_URI)' | sort -u\n"
    "sed 's/^@[^ ]* *//' /etc/apk/repositories\n"
    "go env GOPROXY GOSUMDB | tr ',|' '\\n\\n' | sed '/^off$/d; /^direct$/d; /:\\/\\//!s,^\\([^+]*\\).*,https://\\1,'\n"
    "gem sources --list; } | sed 's,://[^/]*@,://,'\n";

/* `-e NPM_CONFIG_REGISTRY=...` names a mirror. An --env-file does not, since a sandbox may have written it. */
static void describe_probe(const struct sandbox *sandbox, struct sandbox *ret)
{
    const json_t *workload = plan_workload(sandbox->plan);
    const struct settings *settings = &sandbox->settings;
    json_t *env = json_object();
    JSON_EACH(variable, json_object_get(workload, "env")) {
        const char *text = json_string_value(variable) ?: "", *equals = strchr(text, '=');
        if (equals)
            json_set_slice(env, (struct slice){ text, (size_t)(equals - text) }, json_string(equals + 1));
    }
    ret->id = text_random_hex(16);
    ret->name = xasprintf("package-sources-%.8s", ret->id);
    ret->network = json_object();
    ret->plan = json_pack("{s:i, s:[O], s:{}, s:o, s:[], s:{}}", "format", PLAN_FORMAT, "kits", workload, "image",
                          "env", env, "capabilities", "network");
    const struct settings borrowed = {
        .workload = settings->workload,
        .agent = settings->agent,
        .isolation = settings->isolation,
        .emulated = settings->emulated,
        .offline = true,
        .ephemeral = true,
        .anonymous = true,
        .ends_with_command = true,
        .created = settings->created,
        .generation = 1,
        .user = settings->user,
        .owners = settings->owners,
    };
    ret->settings = settings_copy(&borrowed);
    ret->settings.env = json_object();
    JSON_EACH_KEY(name, value, settings->env)
        if (strv_contains(&settings->typed_env, name))
            json_object_set(ret->settings.env, name, value);
}

static int read_answer(int stream, struct buf *answer, struct error *err)
{
    setsockopt(stream, SOL_SOCKET, SO_RCVTIMEO, &(struct timeval){ PATIENCE_S }, sizeof(struct timeval));
    int64_t deadline = monotonic_ms() + (int64_t)PATIENCE_S * 1000;
    AUTO_BUF struct buf payload = { 0 };
    for (int type; monotonic_ms() < deadline && (type = frame_receive(stream, &payload)) > 0;) {
        if (type == FRAME_EXIT)
            return 0;
        if (type == FRAME_STDOUT)
            buf_add(answer, payload.data, payload.len);
        if (answer->len > ANSWER_LIMIT)
            return error_set(err, -E2BIG, "their answer is over the limit of %d KiB", ANSWER_LIMIT >> 10);
    }
    return error_set(err, -ETIMEDOUT, "they did not answer within the limit of %d s", PATIENCE_S);
}

static int run_probe(const struct sandbox *probe, struct buf *answer, struct error *err)
{
    AUTO_CLOSE int control = manage_create(probe, err);
    if (control < 0)
        return control;
    AUTO_LAUNCH struct launch launch = { 0 };
    int r = launch_prepare(probe, NULL, NULL, &launch, err);
    launch.cwd = "/";
    strv_add(&launch.argv, "sh");
    strv_add(&launch.argv, "-c");
    strv_add(&launch.argv, question);
    AUTO_CLOSE int stream = r < 0 ? r : exec_open(control, &launch, &(struct exec_mode){ 0 }, err);
    r = stream < 0 ? stream : read_answer(stream, answer, err);
    AUTO_ERROR struct error leftover = { 0 };
    if (manage_discard(probe, &leftover) < 0)
        error_print(&leftover);
    return r < 0 ? r : state_resume_durability(err);
}

/* Of all that the answer depends on. */
static char *name_of_answer(const struct sandbox *probe)
{
    AUTO_JSON json_t *settings = settings_encode(&probe->settings);
    AUTO_JSON json_t *inputs =
        json_pack("[s O O O? O?]", question, json_object_get(plan_workload(probe->plan), "layers"),
                  json_object_get(probe->plan, "env"), probe->settings.env, json_object_get(settings, "user"));
    AUTO_FREE char *text = json_canonical(inputs), *digest = digest_of(slice_of(text));
    return xstrdup(digest_hex(digest));
}

int packages_ask(const struct sandbox *sandbox, struct buf *answer, struct error *err)
{
    AUTO_SANDBOX struct sandbox probe = { 0 };
    describe_probe(sandbox, &probe);
    AUTO_CLOSE int answers = dir_open(DIR_DATA, PACKAGES_FOLDER, err);
    if (answers < 0)
        return answers;
    AUTO_FREE char *name = name_of_answer(&probe);
    if (read_file_at(answers, name, ANSWER_LIMIT, answer) == 0)
        return 0;

    int r = run_probe(&probe, answer, err);
    if (r < 0)
        return error_wrap(err, r, "cannot ask the workload's package managers (--no-allow-packages does without)");
    /* The host's programs change without a new digest. */
    if (!json_get_bool(plan_workload(probe.plan), "host"))
        replace_file_at(answers, name, buf_slice(answer), 0600, true);
    return 0;
}

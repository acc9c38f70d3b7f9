/* What the descriptor shows by itself: the validator's problems under their ids, and the pages' advice to authors. */
#include <fnmatch.h>

#include "base/alloc.h"
#include "judge/citations.h"
#include "judge/subject.h"
#include "kit/capability.h"

#define INJECT_PATH "*.config.apiKey.inject?*?.domain"

static const char *short_type(const json_t *request)
{
    return after_prefix(json_get_text(request, "type"), SANDBOX_TYPE(""));
}

static void report_problems(const struct subject *subject)
{
    JSON_EACH(problem, subject->kit.problems) {
        /* What kitbox itself cannot do is no fault of the Kit. */
        if (problem_code(problem) == PROBLEM_UNSUPPORTED)
            continue;
        const char *requirement = citation_for(problem, subject->requests);
        const char *path = json_get_text(problem, "path"), *message = json_get_text(problem, "message");
        if (streq(json_get_str(problem, "severity"), "error"))
            found_error(subject, requirement, "%s%s%s", path, *path ? ": " : "", message);
        else
            found_warning(subject, requirement, "%s%s%s", path, *path ? ": " : "", message);
    }
}

/* A runtime lets another Kit's policy allow the domain. A publisher has no other Kit, and applies the authors' rule. */
static void check_inject_domains(const struct subject *subject)
{
    if (!request_find(subject->requests, SANDBOX_TYPE("credential@1")) || subject_is_set(subject))
        return;
    const char *requirement =
        request_find(subject->requests, SANDBOX_TYPE("network-policy@2"))   ? "network-policy@2/inject-domain-in-allow"
        : request_find(subject->requests, SANDBOX_TYPE("network-policy@1")) ? "network-policy@1/inject-domain-in-allow"
                                                                            : "credential@1/inject-domain-in-allow";
    AUTO_KIT struct kit authored;
    AUTO_ERROR struct error ignored = { 0 };
    kit_parse(subject->kit.label, slice_of(subject->kit.text), KIT_AUTHORED, &authored, &ignored);
    JSON_EACH(problem, authored.problems)
        if (fnmatch(INJECT_PATH, json_get_text(problem, "path"), 0) == 0)
            found_error(subject, requirement, "%s: %s", json_get_text(problem, "path"),
                        json_get_text(problem, "message"));
}

/* Whether a hook looks for an engine first cannot be told in general, but one that begins with dockerd does not. */
static bool begins_with_dockerd(const json_t *command)
{
    static const char *const wrappers[] = { "exec", "nohup", "setsid", "sudo" };
    bool in_shell = streq(json_string_value(json_array_get(command, 1)), "-c");
    AUTO_STRV struct strv argv = { 0 };
    json_to_strv(command, &argv);
    AUTO_FREE char *line = in_shell && argv.len > 2 ? xstrdup(argv.items[2]) : strv_join(&argv, " ");
    for (struct slice rest = slice_trim(slice_of(line)), word; slice_take_field(&rest, ' ', &word);) {
        bool wraps = word.len == 0;
        TABLE_EACH(wrapper, wrappers)
            wraps |= slice_is(word, *wrapper);
        AUTO_FREE char *program = slice_dup(word);
        if (!wraps)
            return streq(basename(program), "dockerd");
    }
    return false;
}

static void check_engine(const struct subject *subject, const json_t *engine)
{
    bool manual = json_is_false(json_object_get(json_object_get(engine, "config"), "autoStart"));
    JSON_EACH(request, subject->requests) {
        const json_t *config = streq(short_type(request), "lifecycle@1") ? json_object_get(request, "config") : NULL;
        JSON_EACH(hook, json_object_get(config, "startup"))
            if (manual && begins_with_dockerd(json_object_get(hook, "command")))
                found_error(subject, "dockerd@1/manual-tolerates-running-engine",
                            "%s.config.startup[%zu] starts dockerd without first looking for one that runs",
                            json_get_text(request, "path"), hook_index);
        JSON_EACH(file, json_object_get(config, "files"))
            if (!manual && streq(json_get_str(file, "path"), "/etc/docker/daemon.json"))
                found_warning(subject, "dockerd@1",
                              "the engine may start before files writes daemon.json; put it in the image");
    }
}

static void check_advice(const struct subject *subject)
{
    JSON_EACH(request, subject->requests) {
        const char *type = short_type(request), *path = json_get_text(request, "path");
        if (streq(type, "privileged@1") && slice_trim(slice_of(json_get_text(request, "description"))).len == 0)
            found_warning(subject, "privileged@1/description-says-why",
                          "%s has no description to say what the privilege is for", path);
        if (streq(type, "acp@1") && !json_get_bool(request, "optional"))
            found_warning(subject, "acp@1/optional-for-compatibility",
                          "%s is required, so a host without ACP refuses the whole Kit", path);
        if (streq(type, "resources@1") && subject_is_mixin(subject))
            found_warning(subject, "resources@1/workload-owns-declaration",
                          "%s sizes the whole sandbox, which is better left to the workload", path);
    }
}

void judge_declarations(const struct subject *subject)
{
    report_problems(subject);
    if (streq(json_get_str(subject->kit.written, "kind"), "sandbox"))
        found_error(subject, "SPEC-v3 §4/sandbox-spelling-not-written", "kind: \"sandbox\" is now spelled workload");
    if (!subject->kit.descriptor)
        return;
    check_inject_domains(subject);
    check_advice(subject);
    const json_t *engine = request_find(subject->requests, SANDBOX_TYPE("dockerd@1"));
    if (engine)
        check_engine(subject, engine);
}

#include "caps/resources.h"

#include <sched.h>

#include "base/alloc.h"
#include "base/fs.h"
#include "base/text.h"
#include "base/warnings.h"
#include "caps/rows.h"
#include "compose/plan.h"
#include "isolate/cgroup.h"
#include "kit/formats.h"
#include "store/paths.h"

enum {
    MIN_MILLICPUS = 10, /* the kernel's smallest quota */
    MAX_CPUS = 1 << 20,
    USUAL_PROCESSES = 4096,
    SHORTFALLS_FILE_LIMIT = 1 << 20,
};

static char *refuse(const struct cap_request *request)
{
    const char *gpu = json_get_str(request->config, "gpu");
    return gpu && !streq(gpu, "0") ? xstrdup("kitbox gives a sandbox no GPU; use a Kit that does not require one")
                                   : NULL;
}

uint64_t resources_millicpus(double cpus)
{
    return cpus > 0 ? MAX((uint64_t)(MIN(cpus, MAX_CPUS) * 1000 + 0.5), MIN_MILLICPUS) : 0;
}

static struct isolate_limits declared_limits(const json_t *plan)
{
    const json_t *config = json_object_get(plan_capability(plan, SANDBOX_TYPE("resources@1")), "config");
    uint64_t bytes = 0;
    bool sized = size_in_bytes(json_get_text(config, "memory"), &bytes) && bytes > 0;
    return (struct isolate_limits){
        .millicpus = { resources_millicpus(json_number_value(json_object_get(config, "cpu"))) },
        .memory_bytes = { sized ? MIN(MAX(bytes, RESOURCES_MIN_MEMORY), INT64_MAX) : 0 },
        .processes = { USUAL_PROCESSES },
    };
}

static void override(struct isolate_limit *limit, struct optional_number setting)
{
    if (setting.is_set)
        *limit = (struct isolate_limit){ (uint64_t)setting.value, .firm = true };
}

void resources_limits(const struct sandbox *sandbox, struct isolate_limits *ret)
{
    *ret = declared_limits(sandbox->plan);
    override(&ret->millicpus, sandbox->settings.millicpus);
    override(&ret->memory_bytes, sandbox->settings.memory_bytes);
    override(&ret->processes, sandbox->settings.processes);
}

int resources_try(const struct sandbox *sandbox, struct error *err)
{
    struct isolate_limits limits;
    resources_limits(sandbox, &limits);
    if (sandbox->settings.isolation == ISOLATION_VM) {
        if (limits.processes.firm && limits.processes.value)
            return error_refuse(err, "--pids-limit is for ns isolation; a VM's processes are bounded by its --memory");
        /* A guest is made in its size, with whole processors. */
        limits = (struct isolate_limits){ .millicpus = limits.millicpus };
        if (limits.millicpus.value % 1000 == 0)
            return 0;
    }
    AUTO_STRV struct strv shortfalls = { 0 };
    int r = cgroup_try(&limits, &shortfalls, err);
    STRV_EACH(line, &shortfalls)
        notice("warning: %s", line);
    return r;
}

static bool is_limited(const struct sandbox *sandbox)
{
    return plan_capability(sandbox->plan, SANDBOX_TYPE("resources@1")) || sandbox->settings.millicpus.value ||
           sandbox->settings.memory_bytes.value;
}

static char *cpus_text(uint64_t millicpus)
{
    return xasprintf("%g CPU%s", (double)millicpus / 1000, millicpus == 1000 ? "" : "s");
}

static char *memory_text(uint64_t bytes)
{
    return xasprintf("%.0f MiB of memory", (double)bytes / (1 << 20));
}

static void compare(json_t *lines, uint64_t declared, uint64_t limit, uint64_t host, char *(*text)(uint64_t amount))
{
    AUTO_FREE char *asked = text(declared), *given = text(limit), *present = text(host);
    if (limit > 0 && limit < declared)
        json_array_append_new(lines, json_sprintf("the Kits ask for %s, and the command line gives %s", asked, given));
    if ((limit ?: declared) > host)
        json_array_append_new(
            lines, json_sprintf("the sandbox is to get %s, and this host has %s", limit ? given : asked, present));
}

/* Keeps what the back end could not apply, and what the host cannot give. */
static int note_shortfalls(const struct sandbox *sandbox, int dir, const struct strv *shortfalls, struct error *err)
{
    if (!is_limited(sandbox))
        return 0;
    AUTO_JSON json_t *lines = json_array();
    STRV_EACH(line, shortfalls) {
        AUTO_FREE char *printable = text_printable(line);
        json_array_append_new(lines, json_string(printable));
    }
    struct isolate_limits declared = declared_limits(sandbox->plan), limits;
    resources_limits(sandbox, &limits);
    cpu_set_t usable;
    long cpus = sched_getaffinity(0, sizeof usable, &usable) == 0 ? CPU_COUNT(&usable) : sysconf(_SC_NPROCESSORS_ONLN);
    compare(lines, declared.millicpus.value, limits.millicpus.value, (uint64_t)cpus * 1000, cpus_text);
    compare(lines, declared.memory_bytes.value, limits.memory_bytes.value,
            (uint64_t)sysconf(_SC_PHYS_PAGES) * (uint64_t)sysconf(_SC_PAGESIZE), memory_text);
    AUTO_FREE char *text = json_canonical(lines);
    int r = replace_file_at(dir, SHORTFALLS_FILE, slice_of(text), 0600, false);
    return r < 0 ? error_code(err, r, "cannot note the sandbox's limits") : 0;
}

/* {cpus?, memory?, shortfalls: []}, as of the last start. Null for a sandbox without limits. */
static json_t *describe_limits(const struct sandbox *sandbox)
{
    if (!is_limited(sandbox))
        return NULL;
    AUTO_ERROR struct error ignored = { 0 };
    AUTO_CLOSE int dir = sandbox_open_dir(sandbox, &ignored);
    AUTO_BUF struct buf text = { 0 };
    if (dir >= 0)
        read_file_at(dir, SHORTFALLS_FILE, SHORTFALLS_FILE_LIMIT, &text);
    struct isolate_limits limits;
    resources_limits(sandbox, &limits);
    return json_pack("{s:o*, s:o*, s:o}", "cpus",
                     limits.millicpus.value ? json_real((double)limits.millicpus.value / 1000) : NULL, "memory",
                     limits.memory_bytes.value ? json_integer((json_int_t)limits.memory_bytes.value) : NULL,
                     "shortfalls", json_loads(buf_str(&text), 0, NULL) ?: json_array());
}

static int report_shortfalls(const struct sandbox *sandbox, int dir, const struct isolate *isolate, struct error *err)
{
    int r = note_shortfalls(sandbox, dir, &isolate->shortfalls, err);
    if (r < 0)
        return r;
    AUTO_JSON json_t *description = describe_limits(sandbox);
    AUTO_STRV struct strv messages = { 0 };
    JSON_EACH(line, json_object_get(description, "shortfalls"))
        strv_add_owned(&messages, xasprintf("%s (sandbox '%s')", json_string_value(line), sandbox->name));
    warnings_set_conditions(sandbox->id, sandbox->name, "limits", &messages);
    return 0;
}

static int contribute(const struct sandbox *sandbox, UNUSED const void *facts, struct setup *setup,
                      UNUSED struct error *err)
{
    resources_limits(sandbox, &setup->limits);
    return 0;
}

static void describe(const struct sandbox *sandbox, json_t *description)
{
    json_object_set_new(description, "resources", describe_limits(sandbox));
}

const struct cap_type cap_resources = {
    .types = { SANDBOX_TYPE("resources@1") },
    .without_kit = true,
    .options = resources_options,
    .refuse = refuse,
    .parts = SETUP_MACHINE,
    .contribute = contribute,
    .started = report_shortfalls,
    .describe = describe,
};

/* The options that override the limits of resources@1. A repeat may spell out the limit that a Kit has set. */
#include "caps/resources.h"
#include "kit/formats.h"

enum {
    MIN_PROCESSES = 16, /* init needs some of its own */
    MAX_PROCESSES = 1 << 22,
};

static int choose_cpus(const struct option_use *use, struct settings *settings, struct error *err)
{
    const char *given = use->value;
    char *end = NULL;
    double count = strtod(given, &end);
    if (end == given || *end || given[strspn(given, DIGITS ".")] || (count > 0 && count < 0.01))
        return error_set(err, -EINVAL, "--cpus is a number from 0.01, or 0 for no limit, not '%s'", given);
    settings->millicpus = (struct optional_number){ true, (int64_t)resources_millicpus(count) };
    return 0;
}

static int choose_memory(const struct option_use *use, struct settings *settings, struct error *err)
{
    uint64_t bytes = 0;
    if (!size_in_bytes(use->value, &bytes) || (bytes > 0 && bytes < RESOURCES_MIN_MEMORY) || bytes > INT64_MAX)
        return error_set(err, -EINVAL, "--memory is a size from 6m, such as 512m or 8g, or 0 for no limit, not '%s'",
                         use->value);
    settings->memory_bytes = (struct optional_number){ true, (int64_t)bytes };
    return 0;
}

static int choose_processes(const struct option_use *use, struct settings *settings, struct error *err)
{
    const char *given = use->value;
    long count = *given && !given[strspn(given, DIGITS)] ? strtol(given, NULL, 10) : -1;
    if (count != 0 && (count < MIN_PROCESSES || count > MAX_PROCESSES))
        return error_set(err, -EINVAL, "--pids-limit is a number from %d to %d, or 0 for no limit, not '%s'",
                         MIN_PROCESSES, MAX_PROCESSES, given);
    settings->processes = (struct optional_number){ true, count };
    return 0;
}

static struct isolate_limits limits_of(const struct sandbox *sandbox)
{
    struct isolate_limits limits;
    resources_limits(sandbox, &limits);
    return limits;
}

static bool has_same_cpus(UNUSED const struct option_use *use, const struct settings *given,
                          const struct sandbox *existing)
{
    return limits_of(existing).millicpus.value == (uint64_t)given->millicpus.value;
}

static bool has_same_memory(UNUSED const struct option_use *use, const struct settings *given,
                            const struct sandbox *existing)
{
    return limits_of(existing).memory_bytes.value == (uint64_t)given->memory_bytes.value;
}

static bool has_same_processes(UNUSED const struct option_use *use, const struct settings *given,
                               const struct sandbox *existing)
{
    return limits_of(existing).processes.value == (uint64_t)given->processes.value;
}

const struct option resources_options[] = {
    { "cpus", 0, "NUMBER", "Limit CPU time to this many cores", .operations = FOR_ALL, .apply = choose_cpus,
      .reuse = REUSE_MUST_AGREE, .agrees = has_same_cpus },
    { "memory", 'm', "SIZE", "Limit memory, as in 512m or 8g", .operations = FOR_ALL, .apply = choose_memory,
      .reuse = REUSE_MUST_AGREE, .agrees = has_same_memory },
    { "pids-limit", 0, "NUMBER", "Limit processes and threads under ns; the default is 4096", .operations = FOR_ALL,
      .apply = choose_processes, .reuse = REUSE_MUST_AGREE, .agrees = has_same_processes },
    { 0 },
};

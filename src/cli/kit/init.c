#include <stdio.h>

#include "base/alloc.h"
#include "base/fs.h"
#include "cli/kit/kit.h"
#include "cli/output.h"
#include "kit/formats.h"
#include "planner/folder.h"
#include "workspace/exposure.h"

#define HEAD(kind)                                                                                                     \
    "# syntax=docker/sandbox-kit:3\n"                                                                                  \
    "schemaVersion: \"3\"\n"                                                                                           \
    "kind: " kind "\n"                                                                                                 \
    "version: \"0.1.0\"\n"                                                                                             \
    "displayName: \"NAME\"\n\n"

#define RULES                                                                                                          \
    "# A sandbox gets only what its Kits ask for, as in:\n"                                                            \
    "# capabilities:\n"                                                                                                \
    "#   - type: com.docker.sandbox/network-policy@2\n"                                                                \
    "#     config:\n"                                                                                                  \
    "#       runtime:\n"                                                                                               \
    "#         allow: [api.example.com]\n"

/* NAME stands for the folder's name. */
static const struct starter {
    const char *kind, *descriptor, *recipe, *use;
} starters[] = {
    { "mixin", HEAD("mixin") RULES, NULL, "kitbox run host --kit DIR ." },
    { "workload", HEAD("workload") RULES,
      "FROM docker.io/library/debian:stable-slim\n"
      "RUN apt-get update && apt-get install -y --no-install-recommends ca-certificates curl git \\\n"
      "    && rm -rf /var/lib/apt/lists/* && useradd --uid 1000 --create-home --shell /bin/bash agent\n"
      "USER agent\n"
      "CMD [\"bash\"]\n",
      "kitbox run DIR ." },
    { "set",
      HEAD("set") "# Published Kits: any mixins, and at most one workload.\n"
                  "kits:\n"
                  "  - ref: registry.example.com/kits/shell:1.0.0\n",
      NULL, "kitbox kit build DIR -t NAME:0.1.0" },
};

static char *replaced(const char *text, const char *word, const char *value)
{
    const char *at = strstr(text, word);
    return at ? xasprintf("%.*s%s%s", (int)(at - text), text, value, at + strlen(word)) : xstrdup(text);
}

static int create(const char *folder, const char *name, const char *extension, const char *text, struct error *err)
{
    AUTO_FREE char *file = xasprintf("%s.%s", name, extension);
    AUTO_FREE char *path = path_join(folder, file), *filled = replaced(text, "NAME", name);
    AUTO_CLOSE int fd = open(path, O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0666);
    int r = fd < 0 ? negative_errno() : write_all(fd, filled, strlen(filled));
    if (r < 0)
        return error_code(err, r, "cannot create %s", path);
    output_line("%s", path);
    return 0;
}

static int run(const struct args *args, struct error *err)
{
    const char *folder = args->operands.items[0], *kind = args_value(args, "kind") ?: "mixin";
    const struct starter *starter = NULL;
    TABLE_EACH(row, starters)
        starter = streq(row->kind, kind) ? row : starter;
    if (!starter)
        return error_set(err, -EINVAL, "--kind is mixin, workload or set, not \"%s\"", kind);
    int r = exposure_check_path(folder, err);
    if (r < 0)
        return r;
    r = make_dirs(folder, 0777);
    AUTO_FREE char *real = r < 0 ? NULL : realpath(folder, NULL), *existing = NULL;
    if (!real)
        return error_code(err, r < 0 ? r : negative_errno(), "cannot make %s", folder);
    if (folder_find_descriptor(folder, &existing, err) != -ENOENT)
        return error_set(err, -EEXIST, "%s already holds a Kit", folder);

    static const char plain[] = LETTERS DIGITS "._-";
    const char *name = spelled_with(slice_of(basename(real)), LETTERS DIGITS, plain, plain) ? basename(real) : "kit";
    r = starter->recipe ? create(folder, name, "dockerfile", starter->recipe, err) : 0;
    if (r == 0)
        r = create(folder, name, "yaml", starter->descriptor, err);
    AUTO_FREE char *reference = xasprintf("%s%s", strchr("./", folder[0]) ? "" : "./", folder);
    AUTO_FREE char *named = replaced(starter->use, "NAME", name), *use = replaced(named, "DIR", reference);
    if (r == 0)
        notice("edit it, then try: %s", use);
    return r;
}

const struct command command_kit_init = {
    .name = "init",
    .summary = "Start a new Kit in a folder",
    .usage = "DIR",
    .details = "No file is overwritten. To give a mixin files of its own, add NAME.dockerfile beside its descriptor.",
    .options = (const struct option[]){ { "kind", 0, "KIND", "mixin (the default), workload or set" }, { 0 } },
    .min_operands = 1,
    .max_operands = 1,
    .run = run,
};

/* agent-context@1 and @2: the instruction files that agents read. */
#include "caps/rows.h"

#include <libgen.h>

#include "base/alloc.h"
#include "base/buf.h"
#include "base/text.h"
#include "compose/plan.h"
#include "workspace/workspace.h"

#define MARK "kitbox:managed"
#define BEGIN "<!-- " MARK " begin: rewritten at every start. Write outside this section. -->"
#define END "<!-- " MARK " end -->"
#define BODIES "kitbox-context"

static const char guidance[] =
    "# Sandbox\n"
    "\n"
    "You run in a kitbox sandbox. Your workspace, at $WORKSPACE_DIR, is shared with the user; the rest of their\n"
    "machine is out of reach.\n"
    "\n"
    "- The network is closed, except for what the user has approved. A refused HTTP request gets a 403 that names the\n"
    "  rule. Do not look for a way around it: tell the user the host, and that `kitbox network proxy $SANDBOX_NAME\n"
    "  --allow-host HOST` on their machine opens it.\n"
    "- Credential variables and files hold placeholders. Use them as they are: the real values are added outside.\n"
    "- Variables exported in /etc/sandbox-persistent.sh reach every later bash command.\n";

/* Kit text must not be able to end our section, or start another. */
static void add_defused(struct buf *out, const char *text)
{
    for (const char *mark; (mark = strstr(text, MARK)); text = mark + strlen(MARK))
        buf_printf(out, "%.*skitbox managed", (int)(mark - text), text);
    buf_add_str(out, text);
}

/* Beside the workspace, and further up while that would still be in one of the user's folders. */
static char *default_folder(const struct sandbox *sandbox)
{
    const char *workspace = json_get_str(json_object_get(sandbox->plan, "env"), "WORKSPACE_DIR");
    const char *workdir = json_get_text(json_object_get(sandbox->plan, "image"), "WorkingDir");
    if (!workspace && workdir[0] != '/')
        return xstrdup("~");
    AUTO_FREE char *path = xstrdup(workspace ?: workdir);
    const char *folder = dirname(path);
    while (!streq(folder, "/") && workspaces_hold_inside(sandbox, folder))
        folder = dirname(path);
    return xstrdup(streq(folder, "/") ? "" : folder);
}

static void add_index(const struct sandbox *sandbox, const json_t *bodies, const char *folder, struct buf *section,
                      json_t *files)
{
    if (json_array_size(bodies) > 0)
        buf_add_str(section,
                    "\n## Kits\n\nEach of these Kits has instructions. Read them when you use what it adds.\n\n");
    /* A plan is reviewed before its image is unpacked, and so before its user is known. */
    const char *home = sandbox->settings.user.home ?: "";
    AUTO_JSON json_t *counts = json_object();
    JSON_EACH(body, bodies) {
        const char *kit = json_get_text(body, "kit"), *staged = json_get_str(body, "contentFile");
        json_int_t count = json_get_int(counts, kit) + 1;
        json_object_set_new(counts, kit, json_integer(count));
        AUTO_FREE char *stem = count == 1 ? xstrdup(kit) : xasprintf("%s+%d", kit, (int)count);
        for (char *slash; (slash = strchr(stem, '/'));)
            *slash = '+';
        AUTO_FREE char *path = xasprintf("%s/" BODIES "/%s.md", streq(folder, "~") ? home : folder, stem);
        AUTO_BUF struct buf text = { 0 };
        add_defused(&text, json_get_text(body, "content"));
        if (!staged)
            json_array_append_new(files, json_pack("{s:s, s:s, s:i, s:s}", "path", path, "content", buf_str(&text),
                                                   "mode", 0644, "kit", kit));
        AUTO_FREE char *line = xasprintf("- %s: %s", kit, staged ?: path);
        AUTO_FREE char *one_line = text_printable(line);
        add_defused(section, one_line);
        buf_add_char(section, '\n');
    }
}

/* Each profile, and the bodies that it points at. */
static int contribute(const struct sandbox *sandbox, UNUSED const void *facts, struct setup *setup,
                      UNUSED struct error *err)
{
    if (!setup_is_for_runtime(setup))
        return 0;
    json_t *files = setup->files;
    JSON_EACH(request, json_object_get(sandbox->plan, "capabilities")) {
        const json_t *config = json_object_get(request, "config");
        const char *filename = json_get_str(config, "filename"), *directory = json_get_str(config, "directory");
        if (!after_prefix(json_get_text(request, "type"), SANDBOX_TYPE("agent-context@")) || !filename)
            continue;
        AUTO_FREE char *folder = directory ? xstrdup(directory) : default_folder(sandbox);
        AUTO_BUF struct buf section = { 0 };
        buf_add_str(&section, guidance);
        add_index(sandbox, json_object_get(config, "bodies"), folder, &section, files);
        if (*json_get_text(config, "content")) {
            buf_add_char(&section, '\n');
            add_defused(&section, json_get_text(config, "content"));
            buf_add_char(&section, '\n');
        }
        AUTO_FREE char *path = xasprintf("%s/%s", folder, filename);
        json_array_append_new(files, json_pack("{s:s, s:s, s:s, s:s, s:i, s:s}", "path", path, "begin", BEGIN, "end",
                                               END, "content", buf_str(&section), "mode", 0644, "kit",
                                               json_get_text(request, "kit")));
    }
    return 0;
}

const struct cap_type cap_agent_context = {
    .types = { SANDBOX_TYPE("agent-context@1"), SANDBOX_TYPE("agent-context@2") },
    .parts = SETUP_FILES,
    .contribute = contribute,
};

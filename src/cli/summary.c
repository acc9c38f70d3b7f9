#include "cli/summary.h"

#include "control/control.h"

json_t *summary_of(const struct sandbox *sandbox)
{
    json_t *workspaces = json_array();
    LIST_EACH(workspace, &sandbox->settings.workspaces)
        json_array_append_new(workspaces, json_sprintf("%s%s", workspace->path, workspace->read_only ? ":ro" : ""));
    return json_pack("{s:s, s:s, s:s, s:s, s:s, s:o}", "name", sandbox->name, "id", sandbox->id, "agent",
                     sandbox->settings.agent, "status", control_is_running(sandbox) ? "running" : "stopped",
                     "isolation", isolation_names[sandbox->settings.isolation], "workspaces", workspaces);
}

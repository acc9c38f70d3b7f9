#include "cli/summary.h"

#include "control/control.h"

json_t *summary_of(const struct sandbox *sandbox)
{
    json_t *workspaces = json_array();
    JSON_EACH(workspace, json_object_get(sandbox->settings, "workspaces"))
        json_array_append_new(workspaces, json_sprintf("%s%s", json_get_text(workspace, "path"),
                                                       json_get_bool(workspace, "readOnly") ? ":ro" : ""));
    return json_pack("{s:s, s:s, s:s, s:s, s:s, s:o}", "name", sandbox->name, "id", sandbox->id, "agent",
                     json_get_text(sandbox->settings, "agent"), "status",
                     control_is_running(sandbox) ? "running" : "stopped", "isolation",
                     json_get_text(sandbox->settings, "isolation"), "workspaces", workspaces);
}

#include "sandbox/request/apply.h"

#include <time.h>

#include "base/text.h"
#include "sandbox/create/naming.h"
#include "sandbox/request/kits.h"
#include "sandbox/request/options.h"
#include "workspace/workspace.h"

/* What all the rows of one request are told. */
struct occasion {
    const struct sandbox_request *request;
    enum operation operation;
    const json_t *old_plan;
    bool has_new_workload;
};

static int apply_row(const struct occasion *occasion, const struct option *row, struct settings *settings,
                     struct error *err)
{
    AUTO_OPTION_USE struct option_use use = options_use(occasion->request, row);
    use.old_plan = occasion->old_plan;
    use.has_new_workload = occasion->has_new_workload;
    if (!use.value && !row->applies_always)
        return 0;
    if (occasion->operation == FOR_RECREATE && row->revise)
        return row->revise(&use, settings, err);
    return row->apply ? row->apply(&use, settings, err) : 0;
}

static int apply_rows(const struct occasion *occasion, struct settings *settings, struct error *err)
{
    static const bool rounds[] = { true, false };
    TABLE_EACH(is_first, rounds) {
        OPTIONS_EACH(row, occasion->operation)
        {
            int r = row->applies_first == *is_first ? apply_row(occasion, row, settings, err) : 0;
            if (r < 0)
                return r;
        }
    }
    return 0;
}

int request_make_settings(const struct sandbox_request *request, struct settings *settings, struct error *err)
{
    if (!request->workload)
        return error_set(err, -EINVAL, "a new sandbox needs a workload; name one");
    int r = workspaces_parse(&request->workspaces, request->expose_home, settings, err);
    if (r < 0)
        return r;
    settings->workload = sources_absolute(request->workload);
    if (!text_is_utf8(slice_of(settings->workload)))
        return error_set(err, -EINVAL, "the path of %s is not UTF-8; rename it", settings->workload);
    settings->agent = naming_agent(settings->workload);
    settings->env = json_object();
    settings->created = text_utc(time(NULL));
    settings->generation = 1;
    return apply_rows(&(struct occasion){ request, FOR_NEW }, settings, err);
}

int request_revise_settings(const struct sandbox_request *request, const json_t *old_plan, struct settings *settings,
                            struct error *err)
{
    struct occasion occasion = { request, FOR_RECREATE, old_plan };
    if (request->workload) {
        int r = kits_replace_workload(request, old_plan, settings, &occasion.has_new_workload, err);
        if (r < 0)
            return r;
    }
    return apply_rows(&occasion, settings, err);
}

int request_check_effects(const struct sandbox_request *request, const struct sandbox *draft, struct error *err)
{
    OPTIONS_EACH(row, FOR_ALL)
    {
        AUTO_OPTION_USE struct option_use use = options_use(request, row);
        int r = use.value && row->check_effect ? row->check_effect(&use, draft, err) : 0;
        if (r < 0)
            return r;
    }
    return 0;
}

void request_warn_of_effects(const struct sandbox_request *request, const struct sandbox *draft)
{
    OPTIONS_EACH(row, FOR_ALL)
    {
        AUTO_OPTION_USE struct option_use use = options_use(request, row);
        if (use.value && row->warn)
            row->warn(&use, draft);
    }
}

#include "sandbox/create/approve.h"

#include "base/alloc.h"
#include "base/buf.h"
#include "base/ui.h"
#include "compose/gate.h"
#include "store/approvals.h"

struct review {
    struct buf text; /* empty when there is nothing to ask */
    json_t *to_record;
    bool color;
};

static void show(struct review *review, const json_t *changes, const char *heading, const char *other)
{
    AUTO_FREE char *text = gate_render(changes, heading, other, review->color);
    buf_add_str(&review->text, text);
}

static int review_kit(struct review *review, json_t *kit, struct error *err)
{
    AUTO_JSON json_t *approved = NULL;
    int r = approvals_load(json_get_text(kit, "origin"), &approved, err);
    if (r < 0)
        return r;
    const json_t *surface = json_object_get(kit, "surface"), *latest = json_array_get(approved, 0);
    JSON_EACH(granted, approved) {
        AUTO_JSON json_t *changes = gate_compare(granted, surface, false);
        if (!gate_widens(changes))
            return 0;
    }

    /* A Kit that only denies needs no approval, but is recorded, so that the loss of its deny is noticed. */
    if (latest || json_array_size(surface) > 0)
        json_array_append(review->to_record, kit);
    AUTO_JSON json_t *changes = gate_compare(latest, surface, false);
    AUTO_FREE char *heading =
        xasprintf("The Kit %s asks %s:", json_get_text(kit, "ref"), latest ? "for more than you approved" : "to");
    if (gate_widens(changes))
        show(review, changes, heading, latest ? "Its other changes:" : "It also sets:");
    return 0;
}

static void review_composition(struct review *review, const json_t *plan, const json_t *previous,
                               const json_t *user_rules)
{
    bool user_allows = gate_user_allows(user_rules);
    AUTO_JSON json_t *changes =
        gate_compare(json_object_get(previous, "surface"), json_object_get(plan, "surface"), user_allows);
    gate_attribute(changes, json_object_get(previous, "kits"), json_object_get(plan, "kits"));
    if (gate_widens(changes))
        show(review, changes, "The sandbox would get more than it has now:", "Its other changes:");
}

static int review_plan(struct review *review, const json_t *plan, const json_t *previous, const json_t *user_rules,
                       struct error *err)
{
    int r = 0;
    JSON_EACH(kit, json_object_get(plan, "kits"))
        if (r == 0 && !json_get_bool(kit, "builtin"))
            r = review_kit(review, kit, err);
    if (previous)
        review_composition(review, plan, previous, user_rules);
    return r;
}

int approve_is_needed(const json_t *plan, const json_t *previous, const json_t *user_rules, struct error *err)
{
    struct review review = { 0 };
    int r = review_plan(&review, plan, previous, user_rules, err);
    AUTO_BUF struct buf text = review.text;
    return r < 0 ? r : text.len > 0;
}

int approve_plan(const json_t *plan, const json_t *previous, const json_t *user_rules, bool yes, struct error *err)
{
    AUTO_JSON json_t *to_record = json_array();
    struct review review = { .to_record = to_record, .color = ui_wants_color() };
    int r = review_plan(&review, plan, previous, user_rules, err);

    AUTO_BUF struct buf text = review.text;
    if (r == 0 && text.len > 0) {
        ui_show(buf_str(&text));
        r = yes ? 0 : ui_approve("these permissions need", err);
    }
    return r < 0 ? r : approvals_record(to_record, err);
}

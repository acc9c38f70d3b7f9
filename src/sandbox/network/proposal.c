/* Every host, method and path here was chosen by the sandbox, so none may turn into more than it says. */
#include "sandbox/network/proposal.h"

#include "base/alloc.h"
#include "policy/address.h"
#include "policy/path.h"

enum {
    EXACT_PATH_BYTES = 256, /* past this, a path is cut at a folder */
    QUERY_PORT = 53,
};

static int compile_phase(struct proposal_phase *phase, const struct sandbox *sandbox, struct error *err)
{
    AUTO_JSON json_t *user = json_pack("{s:O*, s:O*}", "block-host", json_object_get(sandbox->network, "block-host"),
                                       "block-cidr", json_object_get(sandbox->network, "block-cidr"));
    AUTO_JSON json_t *rules = policy_rules(sandbox->plan, phase->name, user, false);
    int r = policy_compile(rules, &phase->granted, err);
    json_object_set_new(json_object_get(rules, "user"), "policy", json_string("allow"));
    return r < 0 ? r : policy_compile(rules, &phase->open, err);
}

int proposal_init(struct proposal *proposal, const struct sandbox *sandbox, bool narrow, struct error *err)
{
    *proposal = (struct proposal){ narrow, { { "install" }, { "runtime" } }, json_object() };
    TABLE_EACH(phase, proposal->phases) {
        phase->hosts = json_object();
        phase->looked_up = json_object();
        int r = compile_phase(phase, sandbox, err);
        if (r < 0)
            return r;
    }
    return 0;
}

void proposal_free(struct proposal *proposal)
{
    TABLE_EACH(phase, proposal->phases) {
        policy_free(&phase->granted);
        policy_free(&phase->open);
        json_decref(phase->hosts);
        json_decref(phase->looked_up);
    }
    json_decref(proposal->omitted);
}

static bool glob_admits(const char *glob, const char *path)
{
    AUTO_STRV struct strv forms = { 0 }, readings = { 0 };
    return !policy_path_glob_problem(glob) && path_read(slice_of(glob), &forms) &&
           path_read(slice_of(path), &readings) && path_must_match(&forms, &readings);
}

/* The path itself where a glob can spell it. Null for one that holds a wildcard, or that no glob admits. */
static char *glob_for(const char *path)
{
    if (path[0] != '/' || strchr(path, '*'))
        return NULL;
    AUTO_BUF struct buf glob = { 0 };
    for (const char *at = path; *at;) {
        size_t len = 1 + strcspn(at + 1, "/");
        if (glob.len + len > EXACT_PATH_BYTES) {
            buf_add_str(&glob, "/**");
            break;
        }
        if (strcspn(at, "[]{}") < len)
            buf_add_str(&glob, "/*");
        else
            buf_add(&glob, at, len);
        at += len;
    }
    return glob_admits(buf_str(&glob), path) ? buf_take(&glob) : NULL;
}

static json_t *ensure_object(json_t *parent, const char *key)
{
    if (!json_object_get(parent, key))
        json_object_set_new(parent, key, json_object());
    return json_object_get(parent, key);
}

static const char *add_request(json_t *hosts, const char *host, const struct attempt *attempt)
{
    const char *method = attempt->method;
    if (streq(method, "ANY") || method[strspn(method, "ABCDEFGHIJKLMNOPQRSTUVWXYZ-")] != '\0')
        return "a rule cannot name this method";
    AUTO_FREE char *glob = glob_for(attempt->target);
    if (!glob)
        return "a rule cannot name this path alone";
    if (!json_is_true(json_object_get(hosts, host)))
        json_object_set_new(ensure_object(ensure_object(hosts, host), method), glob, json_true());
    return NULL;
}

/* Null when the attempt is provided for; otherwise why it is not. */
static const char *learn(const struct proposal *proposal, struct proposal_phase *phase, const struct attempt *attempt,
                         const json_t *entry)
{
    struct verdict now = attempt_judge(phase->granted, attempt), at_best = attempt_judge(phase->open, attempt);
    if (now.action != POLICY_DENY)
        return streq(json_get_str(entry, "decision"), "deny") ? json_get_text(entry, "rule") : NULL;
    if (at_best.reason == POLICY_HOST_LOOPBACK)
        return "only --allow-host localhost:PORT opens the host's loopback";
    if (at_best.action == POLICY_DENY && at_best.reason != POLICY_OUT_OF_BOUNDS)
        return at_best.rule;
    if (attempt->host.is_address && address_restriction(&attempt->host.address))
        return "only --allow-cidr opens an address that is not public";

    bool bounded = at_best.action == POLICY_BOUNDED || at_best.reason == POLICY_OUT_OF_BOUNDS;
    if (attempt->port == 0) {
        /* A Kit's rule on a name also lets through a service's labels in front of it. */
        bool passed_by_kit = streq(json_get_str(entry, "decision"), "allow") && json_get_str(entry, "kit");
        if (!bounded && !passed_by_kit && !json_object_get(phase->looked_up, attempt->host.name))
            json_object_set_new(phase->looked_up, attempt->host.name, json_true());
        return NULL;
    }
    json_object_set_new(phase->looked_up, attempt->host.name, json_false());

    AUTO_FREE char *host = host_with_port(attempt->host.name, attempt->port);
    if (json_object_size(phase->hosts) == PROPOSAL_MAX_HOSTS && !json_object_get(phase->hosts, host))
        return "past the limit of 1000 hosts";
    if (attempt->method && (bounded || proposal->narrow))
        return add_request(phase->hosts, host, attempt);
    if ((bounded || proposal->narrow) && json_get_bool(entry, "unused"))
        return NULL;
    if (bounded)
        return "a Kit bounds this host by method or path, and this was not HTTP";
    json_object_set_new(phase->hosts, host, json_true());
    return NULL;
}

void proposal_add(struct proposal *proposal, const json_t *entry)
{
    struct attempt attempt;
    if (!attempt_from_entry(entry, &attempt))
        return;
    TABLE_EACH(phase, proposal->phases) {
        const char *why =
            streq(phase->name, json_get_str(entry, "phase")) ? learn(proposal, phase, &attempt, entry) : NULL;
        if (!why)
            continue;
        AUTO_FREE char *host = host_with_port(attempt.host.name, attempt.port);
        AUTO_FREE char *what =
            attempt.method ? xasprintf("%s %s%s", attempt.method, host, attempt.target) : take_ptr(&host);
        json_object_set_new(proposal->omitted, what, json_string(why));
    }
}

static void sorted_keys(const json_t *object, struct strv *keys)
{
    JSON_EACH_KEY(key, value, object)
        strv_add(keys, key);
    strv_sort_unique(keys);
}

static size_t depth_of(const char *glob)
{
    size_t depth = 0;
    for (const char *at = glob; (at = strchr(at, '/')); at++)
        depth++;
    return depth;
}

/* Replaces the deepest paths with their folders until few enough are left. */
static void fold_paths(struct strv *globs)
{
    size_t depth = 0;
    STRV_EACH(glob, globs)
        depth = MAX(depth, depth_of(glob));

    for (; globs->len > PROPOSAL_MAX_PATHS && depth > 0; depth--) {
        AUTO_STRV struct strv deeper = *globs;
        *globs = (struct strv){ 0 };
        STRV_EACH(glob, &deeper) {
            const char *slash = glob;
            for (size_t level = 1; slash && level < depth; level++)
                slash = strchr(slash + 1, '/');
            strv_add_owned(globs, slash ? xasprintf("%.*s/**", (int)(slash - glob), glob) : xstrdup(glob));
        }
        strv_sort_unique(globs);
    }
}

/* A JSON string is a YAML string too. */
static void add_quoted(struct buf *yaml, const char *before, const char *text, const char *after)
{
    AUTO_JSON json_t *string = json_string(text);
    AUTO_FREE char *quoted = json_dumps(string, JSON_ENCODE_ANY);
    buf_printf(yaml, "%s%s%s\n", before, quoted ?: "\"\"", after);
}

static void write_requests(struct buf *yaml, const char *host, const json_t *requests)
{
    AUTO_STRV struct strv methods = { 0 };
    sorted_keys(requests, &methods);
    STRV_EACH(method, &methods) {
        AUTO_STRV struct strv globs = { 0 };
        sorted_keys(json_object_get(requests, method), &globs);
        fold_paths(&globs);
        add_quoted(yaml, "          - hosts: [", host, "]");
        add_quoted(yaml, "            methods: [", method, "]");
        buf_add_str(yaml, "            paths:\n");
        STRV_EACH(glob, &globs)
            add_quoted(yaml, "              - ", glob, "");
    }
}

static void write_phase(struct buf *yaml, const struct proposal_phase *phase)
{
    AUTO_STRV struct strv hosts = { 0 };
    sorted_keys(phase->hosts, &hosts);
    if (hosts.len > 0)
        buf_printf(yaml, "      %s:\n        allow:\n", phase->name);
    STRV_EACH(host, &hosts) {
        const json_t *wanted = json_object_get(phase->hosts, host);
        if (json_is_true(wanted))
            add_quoted(yaml, "          - ", host, "");
        else
            write_requests(yaml, host, wanted);
    }
}

/* A rule for any port opens a name's records. */
static void allow_queries(struct proposal *proposal, struct proposal_phase *phase, const char *name)
{
    AUTO_FREE char *host = host_with_port(name, QUERY_PORT);
    if (json_object_size(phase->hosts) < PROPOSAL_MAX_HOSTS)
        json_object_set_new(phase->hosts, host, json_true());
    else
        json_object_set_new(proposal->omitted, name, json_string("past the limit of 1000 hosts"));
}

char *proposal_descriptor(struct proposal *proposal, const char *sandbox_name)
{
    AUTO_BUF struct buf config = { 0 };
    TABLE_EACH(phase, proposal->phases) {
        JSON_EACH_KEY(name, only, phase->looked_up)
            if (json_is_true(only))
                allow_queries(proposal, phase, name);
        write_phase(&config, phase);
    }
    if (config.len == 0)
        return NULL;

    AUTO_BUF struct buf yaml = { 0 };
    AUTO_FREE char *description = xasprintf("What the sandbox %s tried to reach", sandbox_name);
    buf_add_str(&yaml, "# syntax=docker/sandbox-kit:3\n"
                       "# The sandbox chose these hosts. Remove any that the job should not reach.\n"
                       "schemaVersion: \"3\"\n"
                       "kind: mixin\n");
    add_quoted(&yaml, "description: ", description, "");
    buf_printf(&yaml, "capabilities:\n  - type: com.docker.sandbox/network-policy@2\n    config:\n%s", config.data);
    return buf_take(&yaml);
}

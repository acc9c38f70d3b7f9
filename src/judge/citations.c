#include "judge/citations.h"

#include <fnmatch.h>

#include "kit/capability.h"

/* A row fits a problem that has all that the row states. The first row that fits is the one. */
struct citation {
    const char *requirement;
    enum problem_code code; /* left out, any */
    const char *type;       /* of the request in which the problem lies */
    const char *path;       /* a pattern for fnmatch() */
};

#define INTERACTIVE "agent-interactive-sessions@1"

static const struct citation citations[] = {
    { "SPEC-v3 §9.4", PROBLEM_TOO_LARGE },
    { "SPEC-v3 §6/references-declared", PROBLEM_UNDECLARED_ARG },
    { "SPEC-v3 §4/schema-version-3", .path = "schemaVersion" },
    { "SPEC-v3 §3.4/set-kind-never-published", PROBLEM_PUBLISHED_SET },
    { "SPEC-v3 §4/licenses-spdx", PROBLEM_NOT_SPDX },
    { "SPEC-v3 §3.4/set-declares-no-recipe", PROBLEM_SET_WITH_RECIPE },
    { "SPEC-v3 §4/dockerfile-inside-context", PROBLEM_BAD_TEXT, .path = "dockerfile" },
    { "SPEC-v3 §3.4/set-has-kits", PROBLEM_EMPTY_LIST, .path = "kits" },
    { "SPEC-v3 §3.4/kit-published-reference", PROBLEM_BAD_TEXT, .path = "kits?+([0-9])?.ref" },
    { "SPEC-v3 §5.1/namespace-reverse-dns", PROBLEM_BAD_NAMESPACE },
    { "SPEC-v3 §9.2/versioned-provides", PROBLEM_UNVERSIONED },
    { "SPEC-v3 §5/requires-literal", PROBLEM_NOT_LITERAL, .path = "@(requires|integrates|conflicts)*" },
    { "SPEC-v3 §6/arg-key-grammar", PROBLEM_BAD_TEXT, .path = "args.*" },
    { "SPEC-v3 §7.1.1/group-grammar", .path = "*.group.capabilities?(?+([0-9])?.@(group|optional))" },
    { "SPEC-v3 §7.1.1/group-grammar", PROBLEM_REQUEST_AND_GROUP },
    { "agent-skill@1/source-literal", PROBLEM_NOT_LITERAL, "agent-skill@1", "*.config.path" },
    { "SPEC-v3 §9.1", PROBLEM_UNEXPANDED_BUILD_ARG },
    { "dockerd@1/engine-store-owned", PROBLEM_ENGINE_STORE_TAKEN },
    { "agent-context@2/mixed-versions", PROBLEM_MIXED_VERSIONS },
    { "agent-skill@1/name-valid", PROBLEM_BAD_TEXT, "agent-skill@1", "*.config.name" },
    { "agent-skill@1/name-valid", PROBLEM_BAD_SKILL_NAME },
    { "network-policy@2/bounded-allow-hosts-literal", PROBLEM_BOUNDED_WILDCARD },
    { "credential@1/one-of-apikey-oauth", PROBLEM_CREDENTIAL_WITHOUT_KIND },
    { "credential@1/name-or-inject", PROBLEM_UNUSED_API_KEY },
    { "long-running@1/no-config", .type = "long-running@1", .path = "*.config" },
    { "git-identity@1/no-config", .type = "git-identity@1", .path = "*.config" },
    { "agent-context@2/inline-only", .type = "agent-context@2", .path = "*.config*" },
    { "acp@1/config-valid", .type = "acp@1", .path = "*.config*" },
    { "host-port@1/config-valid", .type = "host-port@1", .path = "*.config*" },
    { "acp@1/agent-unique", PROBLEM_DUPLICATE_REQUEST, "acp@1" },
    { "agent-sessions@1/prompt-placeholder-required", PROBLEM_MISSING_PLACEHOLDER, "agent-sessions@1", "*.prompt" },
    { "agent-sessions@1/session-id-placeholder-required", PROBLEM_MISSING_PLACEHOLDER, "agent-sessions@1", "*.resume" },
    { INTERACTIVE "/prompt-placeholder-required", PROBLEM_MISSING_PLACEHOLDER, INTERACTIVE, "*.prompt" },
    { INTERACTIVE "/session-id-placeholder-required", PROBLEM_MISSING_PLACEHOLDER, INTERACTIVE, "*.resume" },
    { INTERACTIVE "/new-session-matches-lifecycle-interactive", PROBLEM_REQUESTS_DISAGREE, INTERACTIVE,
      "*.newSession" },
    { INTERACTIVE "/list-matches-agent-sessions", PROBLEM_REQUESTS_DISAGREE, INTERACTIVE, "*.list" },
};

/* The type, without its namespace, of the request in which `path` lies. Null outside the requests. */
static const char *type_at(const char *path, const json_t *requests)
{
    const char *type = NULL;
    JSON_EACH(request, requests)
        if (after_prefix(path, json_get_text(request, "path")))
            type = after_prefix(json_get_text(request, "type"), SANDBOX_TYPE(""));
    return type;
}

const char *citation_for(const json_t *problem, const json_t *requests)
{
    const char *path = json_get_text(problem, "path");
    const char *type = type_at(path, requests);
    TABLE_EACH(row, citations) {
        if (row->code != PROBLEM_OTHER && row->code != problem_code(problem))
            continue;
        if (row->type && !streq(row->type, type))
            continue;
        if (!row->path || fnmatch(row->path, path, FNM_EXTMATCH) == 0)
            return row->requirement;
    }
    return "SPEC-v3 §11";
}

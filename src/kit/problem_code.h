/*
 * What kind of problem the validator has found, for code that must tell problems apart without reading their words.
 * A problem's path says where it lies, so one code serves every field. The numbers are never shown or stored.
 */
#pragma once

enum problem_code {
    PROBLEM_OTHER,       /* nothing needs to tell it apart */
    PROBLEM_UNSUPPORTED, /* the Kit is within the specification, but kitbox cannot do what it asks */

    /* Of any value. */
    PROBLEM_TOO_LARGE,
    PROBLEM_BAD_TEXT, /* a text, or a map's key, breaks the rule of its field */
    PROBLEM_BAD_NAMESPACE,
    PROBLEM_EMPTY_LIST,

    /* Of references. */
    PROBLEM_NOT_LITERAL,
    PROBLEM_UNDECLARED_ARG,
    PROBLEM_UNEXPANDED_BUILD_ARG,

    /* Of the descriptor's own fields. */
    PROBLEM_PUBLISHED_SET,
    PROBLEM_SET_WITH_RECIPE,
    PROBLEM_NOT_SPDX,
    PROBLEM_UNVERSIONED,

    /* Of requests. */
    PROBLEM_REQUEST_AND_GROUP,
    PROBLEM_DUPLICATE_REQUEST,
    PROBLEM_REQUESTS_DISAGREE,
    PROBLEM_MIXED_VERSIONS,
    PROBLEM_ENGINE_STORE_TAKEN,
    PROBLEM_BAD_SKILL_NAME,
    PROBLEM_BOUNDED_WILDCARD,
    PROBLEM_CREDENTIAL_WITHOUT_KIND,
    PROBLEM_UNUSED_API_KEY,
    PROBLEM_MISSING_PLACEHOLDER,
};

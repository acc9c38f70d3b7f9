// This is C++11, which the pkg-config file of an older RE2 imposes.
#include <cerrno>
#include <cstring>
#include <memory>

#include <re2/re2.h>

extern "C" {
#include "kit/pattern_re2.h"
}

int re2_match(const char *pattern, const char *text, char **ret_problem)
{
    RE2::Options options(RE2::Quiet);
    options.set_max_mem(256 << 10);
    // A pattern is asked about more than once in a row: whether it compiles, then whether values match.
    static std::unique_ptr<RE2> last;
    if (!last || last->pattern() != pattern)
        last.reset(new RE2(pattern, options));
    const RE2 &compiled = *last;
    if (compiled.ok())
        return RE2::FullMatch(text, compiled) ? 1 : 0;
    const bool too_large = compiled.error_code() == RE2::ErrorPatternTooLarge;
    *ret_problem = strdup(too_large ? "it compiles to more than the limit of 256 KiB" : compiled.error().c_str());
    return too_large ? -E2BIG : -EINVAL;
}

#include "base/duration.h"

#include "base/slice.h"

#define DIGITS "0123456789"

enum {
    MAX_DAYS = 365,
    DAY_MS = 24 * 3600 * 1000,
};

/* strtod() would also take signs, exponents, "inf" and the locale's own point. */
static bool take_number(struct slice *rest, double *ret)
{
    size_t whole = strspn(rest->data, DIGITS);
    size_t fraction = rest->data[whole] == '.' ? strspn(rest->data + whole + 1, DIGITS) : 0;
    struct slice number;
    if (whole + fraction == 0 || !slice_take(rest, whole + (fraction > 0 ? fraction + 1 : 0), &number))
        return false;
    double value = 0, scale = 1;
    for (size_t i = 0; i < whole; i++)
        value = value * 10 + (number.data[i] - '0');
    for (size_t i = whole + 1; i < number.len; i++) {
        scale /= 10;
        value += scale * (number.data[i] - '0');
    }
    *ret = value;
    return true;
}

/* Returns its length in ms, or 0. */
static int take_unit(struct slice *rest)
{
    static const struct {
        const char *name;
        int ms;
    } units[] = { { "ms", 1 }, { "s", 1000 }, { "m", 60 * 1000 }, { "h", 3600 * 1000 }, { "d", DAY_MS } };
    TABLE_EACH(unit, units)
        if (slice_take_prefix(rest, unit->name))
            return unit->ms;
    return 0;
}

int duration_parse(const char *option, const char *text, int64_t *ret_ms, struct error *err)
{
    double total_ms = 0;
    struct slice rest = slice_of(text);
    do {
        bool is_first = rest.data == text;
        double number = 0;
        int unit_ms = 0;
        if (take_number(&rest, &number))
            unit_ms = is_first && rest.len == 0 ? 1000 : take_unit(&rest);
        if (unit_ms == 0)
            return error_set(err, -EINVAL, "%s takes a time such as 90s, 30m or 1h30m, not '%s'", option, text);
        total_ms += number * unit_ms;
    } while (rest.len > 0);
    if (total_ms < 1 || total_ms > (double)MAX_DAYS * DAY_MS)
        return error_set(err, -EINVAL, "%s must be from 1ms to %dd, not '%s'", option, MAX_DAYS, text);
    *ret_ms = (int64_t)(total_ms + 0.5);
    return 0;
}

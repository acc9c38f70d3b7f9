/* Prints the CPU nanoseconds that one verdict takes under the given number of host rules. */
#include <stdio.h>
#include <time.h>

#include "base/alloc.h"
#include "policy/policy.h"

enum {
    ROUNDS = 20000,
    HOSTS_ASKED = 20, /* half of them are allowed */
};

static json_t *make_rules(uint64_t count)
{
    json_t *allow = json_array();
    for (uint64_t i = 0; i < count; i++)
        json_array_append_new(
            allow, json_pack("{s:[o]}", "hosts", json_sprintf("%s.site%05u.test", i % 2 ? "*" : "api", (unsigned)i)));
    return json_pack("{s:o}", "allow", allow);
}

int main(int argc, char **argv)
{
    uint64_t count;
    if (argc != 2 || !slice_to_uint(slice_of(argv[1]), 99999, &count))
        return 1;
    AUTO_JSON json_t *rules = make_rules(count);
    AUTO_ERROR struct error err = { 0 };
    AUTO_POLICY struct policy *policy = NULL;
    if (policy_compile(rules, &policy, &err) < 0)
        return 1;

    struct host hosts[HOSTS_ASKED];
    for (unsigned i = 0; i < HOSTS_ASKED; i++) {
        unsigned site = (unsigned)(i / 2 * count / (HOSTS_ASKED / 2)) | (i / 2 % 2);
        AUTO_FREE char *name = xasprintf("api.%s%05u.test", i % 2 ? "else" : "site", site);
        host_parse(slice_of(name), &hosts[i]);
    }

    unsigned allowed = 0;
    clock_t start = clock();
    for (int round = 0; round < ROUNDS; round++)
        TABLE_EACH(host, hosts)
            allowed += policy_check_request(policy, host, 443, slice_of("GET"), slice_of("/")).action != POLICY_DENY;
    printf("%f\n", (double)(clock() - start) * 1e9 / CLOCKS_PER_SEC / (ROUNDS * HOSTS_ASKED));
    return allowed == ROUNDS * HOSTS_ASKED / 2 ? 0 : 1;
}

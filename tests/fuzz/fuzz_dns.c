/*
 * Input: options, then queries that each follow a length byte. After one that is for the host's resolver come two length
 * bytes and that resolver's reply. c-ares is the second reader of every reply that the sandbox gets.
 */
/* The readers that replace the deprecated ones came in c-ares 1.22, which is newer than the oldest that we support. */
#define CARES_NO_DEPRECATED
#include <ares.h>
#include <arpa/nameser.h>

#include "base/netplan.h"
#include "fuzz.h"
#include "policy/address.h"
#include "policy/dns_prefix.h"
#include "proxy/dns_records.h"

enum {
    FLAGS_AT = 2,
    ANSWER_COUNT_AT = 6,
    TRUNCATED_BIT = 0x02,
    RESPONSE_BIT = 0x80,
};

/* The address in a reply must lead back to the very name that the client asked for. */
static void check_address(const struct names *names, struct slice reply, const struct host *asked)
{
    const unsigned char *bytes = (const unsigned char *)reply.data;
    struct ares_addrttl v4;
    struct ares_addr6ttl v6;
    struct host found = { .is_address = true };
    int count = 1;
    char *name;
    long name_len;
    CHECK(ares_expand_name(bytes + NS_HFIXEDSZ, bytes, (int)reply.len, &name, &name_len) == ARES_SUCCESS);
    CHECK(strcasecmp(name, asked->name) == 0);
    ares_free_string(name);

    if (bytes[NS_HFIXEDSZ + name_len + 1] == ns_t_a) {
        CHECK(ares_parse_a_reply(bytes, (int)reply.len, NULL, &v4, &count) == ARES_SUCCESS && count == 1);
        found.address = address_from_v4(&v4.ipaddr);
    } else {
        CHECK(ares_parse_aaaa_reply(bytes, (int)reply.len, NULL, &v6, &count) == ARES_SUCCESS && count == 1);
        memcpy(&found.address, &v6.ip6addr, sizeof found.address);
    }
    CHECK(names_restore(names, &found));
    if (found.is_address)
        CHECK((strstr(asked->name, "localhost") || streq(asked->name, "ip6-loopback")) &&
              streq(address_restriction(&found.address), "loopback address"));
    else
        CHECK(host_equal(&found, asked));
}

static size_t uint16_at(struct slice bytes, size_t at)
{
    CHECK(at + 2 <= bytes.len);
    return (size_t)(unsigned char)bytes.data[at] << 8 | (unsigned char)bytes.data[at + 1];
}

/* A reply holds records of the type that was asked for, perhaps an OPT record, and nothing else. */
static void check_sections(const struct dns_query *query, struct slice reply)
{
    size_t at = NS_HFIXEDSZ + query->question_len;
    for (size_t count = uint16_at(reply, ANSWER_COUNT_AT); count > 0; count--) {
        CHECK(uint16_at(reply, at + 2) == query->type);
        at += 2 + NS_RRFIXEDSZ + uint16_at(reply, at + NS_RRFIXEDSZ);
    }
    CHECK(reply.len == at + (query->has_edns ? 1 + NS_RRFIXEDSZ : 0) && reply.len <= query->reply_limit);
}

static void check_with_cares(const struct dns_query *query, struct slice reply)
{
    const unsigned char *bytes = (const unsigned char *)reply.data;
    struct ares_srv_reply *services = NULL;
    struct ares_mx_reply *exchangers = NULL;
    struct ares_txt_reply *texts = NULL;
    CHECK(query->type != ns_t_srv || ares_parse_srv_reply(bytes, (int)reply.len, &services) == ARES_SUCCESS);
    CHECK(query->type != ns_t_mx || ares_parse_mx_reply(bytes, (int)reply.len, &exchangers) == ARES_SUCCESS);
    CHECK(query->type != ns_t_txt || ares_parse_txt_reply(bytes, (int)reply.len, &texts) == ARES_SUCCESS);
    ares_free_data(services);
    ares_free_data(exchangers);
    ares_free_data(texts);
}

static void relay(const struct dns_query *query, struct slice *input)
{
    struct host base = dns_prefix_remove(&query->host);
    CHECK(base.name[0] && query->type != ns_t_a && query->type != ns_t_aaaa);
    CHECK(!dns_prefix_is_known(&query->host) || !host_equal(&base, &query->host));

    size_t len = take_choice(input, 256) << 8;
    len |= take_choice(input, 256);
    struct slice piece = take_piece(input, len);
    AUTO_FREE char *exact = memcpy(xmalloc(MAX(piece.len, 1)), piece.data ?: "", piece.len);
    struct dns_records records = { 0 }, again = { 0 };
    if (dns_records_read(query, (struct slice){ exact, piece.len }, &records) == 0) {
        AUTO_BUF struct buf reply = { 0 };
        dns_reply(query, ns_r_noerror, &records, &reply);
        check_sections(query, buf_slice(&reply));
        CHECK(dns_records_read(query, buf_slice(&reply), &again) == 0);
        CHECK((reply.data[FLAGS_AT] & TRUNCATED_BIT) || slice_equal(buf_slice(&records.wire), buf_slice(&again.wire)));
        if (again.count > 0)
            check_with_cares(query, buf_slice(&reply));
    }
    buf_free(&records.wire);
    buf_free(&again.wire);
}

static void ask(struct names *names, bool with_ipv6, bool over_tcp, struct slice *input)
{
    struct slice query = take_piece(input, take_choice(input, 256));
    AUTO_BUF struct buf reply = { 0 };
    AUTO_BUF struct buf again = { 0 };
    struct dns_query asked;
    int r = dns_answer(names, with_ipv6, over_tcp, query, &reply, &asked);
    CHECK(dns_answer(names, with_ipv6, over_tcp, query, &again, &asked) == r &&
          slice_equal(buf_slice(&reply), buf_slice(&again)));
    if (r == -EREMOTE)
        relay(&asked, input);
    if (r == -EBADMSG || r == -EREMOTE) {
        CHECK(reply.len == 0);
        return;
    }
    CHECK(reply.len >= NS_HFIXEDSZ && reply.len <= NS_PACKETSZ);
    CHECK(memcmp(reply.data, query.data, FLAGS_AT) == 0 && (reply.data[FLAGS_AT] & RESPONSE_BIT));
    check_sections(&asked, buf_slice(&reply));
    if (uint16_at(buf_slice(&reply), ANSWER_COUNT_AT) > 0)
        check_address(names, buf_slice(&reply), &asked.host);
    /* Two resolvers must not keep each other busy. */
    CHECK(dns_answer(names, with_ipv6, over_tcp, buf_slice(&reply), &again, &asked) == -EBADMSG);
}

static bool is_odd(const struct address *address)
{
    return address->bytes[sizeof address->bytes - 1] & 1;
}

void fuzz(struct slice input)
{
    struct names names = { .is_claimed = is_odd };
    unsigned options = take_choice(&input, 4);
    while (input.len > 0)
        ask(&names, options & 1, options & 2, &input);
    names_free(&names);
}

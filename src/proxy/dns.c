#include "proxy/dns.h"

#include <arpa/nameser.h>
#include <netinet/in.h>

#include "base/netplan.h"

enum {
    FLAG_RESPONSE = 0x8000,
    FLAG_OPCODE = 0x7800,
    FLAG_RECURSION_DESIRED = 0x0100,
    FLAG_RECURSION_AVAILABLE = 0x0080,
    POINTER_TO_QUESTION = 0xc000 | NS_HFIXEDSZ,
    TTL_SECONDS = 600,
};

struct question {
    struct slice wire;
    bool is_host_name;
    struct host host;
    uint32_t type;
    uint32_t class;
};

static void add_uint(struct buf *out, uint32_t value, unsigned bytes)
{
    while (bytes-- > 0)
        buf_add_char(out, (char)(value >> (8 * bytes)));
}

static bool parse_question(struct slice in, struct question *question)
{
    AUTO_BUF struct buf name = { 0 };
    struct slice rest = in, label;
    bool has_inner_dot = false;
    for (uint32_t len;;) {
        if (!slice_take_uint(&rest, 1, &len) || len > NS_MAXLABEL || !slice_take(&rest, len, &label) ||
            in.len - rest.len > NS_MAXCDNAME)
            return false;
        if (len == 0)
            break;
        has_inner_dot |= memchr(label.data, '.', label.len) != NULL;
        buf_add(&name, label.data, label.len);
        buf_add_char(&name, '.');
    }
    if (!slice_take_uint(&rest, 2, &question->type) || !slice_take_uint(&rest, 2, &question->class))
        return false;
    question->wire = (struct slice){ in.data, in.len - rest.len };
    question->is_host_name =
        !has_inner_dot && host_parse(buf_slice(&name), &question->host) && !question->host.is_address;
    return true;
}

/* Returns the response code. `ret_found` says whether there is an address of the type asked for. */
static ns_rcode resolve(struct names *names, bool with_ipv6, const struct question *question, bool *ret_found,
                        struct address *ret)
{
    bool ipv6 = question->type == ns_t_aaaa;
    const char *name = question->host.name;
    if (!question->is_host_name || question->type == ns_t_ptr)
        return ns_r_nxdomain;
    if (question->class != ns_c_in || (ipv6 ? !with_ipv6 : question->type != ns_t_a))
        return ns_r_noerror;

    if (streq(name, NET_GATEWAY_NAME)) {
        *ret = names_gateway(ipv6);
    } else if (streq(strrchr(name, '.') ?: "", ".localhost") || streq(name, "localhost")) {
        struct host loopback; /* RFC 6761 section 6.3 */
        host_parse(slice_of(ipv6 ? "::1" : "127.0.0.1"), &loopback);
        *ret = loopback.address;
    } else {
        int number = names_number(names, name);
        if (number < 0)
            return ns_r_servfail;
        *ret = names_address((unsigned)number, ipv6);
    }
    *ret_found = true;
    return ns_r_noerror;
}

static void add_record(struct buf *reply, uint32_t type, const struct address *address)
{
    unsigned len = type == ns_t_aaaa ? NS_IN6ADDRSZ : NS_INADDRSZ;
    add_uint(reply, POINTER_TO_QUESTION, 2);
    add_uint(reply, type, 2);
    add_uint(reply, ns_c_in, 2);
    add_uint(reply, TTL_SECONDS, 4);
    add_uint(reply, len, 2);
    buf_add(reply, address->bytes + sizeof address->bytes - len, len);
}

int dns_answer(struct names *names, bool with_ipv6, struct slice query, struct buf *reply, struct host *ret_name)
{
    uint32_t id, flags, count;
    struct slice other_counts;
    if (!slice_take_uint(&query, 2, &id) || !slice_take_uint(&query, 2, &flags) || (flags & FLAG_RESPONSE) ||
        !slice_take_uint(&query, 2, &count) || !slice_take(&query, 6, &other_counts))
        return -EBADMSG;

    struct question question = { 0 };
    struct address address;
    bool found = false;
    ns_rcode code = ns_r_formerr;
    if (flags & FLAG_OPCODE)
        code = ns_r_notimpl;
    else if (count == 1 && parse_question(query, &question))
        code = resolve(names, with_ipv6, &question, &found, &address);

    flags &= FLAG_OPCODE | FLAG_RECURSION_DESIRED;
    add_uint(reply, id, 2);
    add_uint(reply, flags | FLAG_RESPONSE | FLAG_RECURSION_AVAILABLE | code, 2);
    add_uint(reply, question.wire.len > 0, 2);
    add_uint(reply, found, 2);
    add_uint(reply, 0, 4);
    buf_add(reply, question.wire.data, question.wire.len);
    if (found)
        add_record(reply, question.type, &address);
    *ret_name = question.host;
    return code == ns_r_servfail ? -ENOSPC : 0;
}

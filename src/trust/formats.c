#include "trust/formats.h"

#include <ctype.h>
#include <stdio.h>

#include "base/base64.h"
#include "trust/hash.h"

#define BYTES(literal) ((struct slice){ literal, sizeof(literal) - 1 })

/* Each with its tag and length. */
#define OID_DATA BYTES("\x06\x09\x2a\x86\x48\x86\xf7\x0d\x01\x07\x01")
#define OID_CERT_BAG BYTES("\x06\x0b\x2a\x86\x48\x86\xf7\x0d\x01\x0c\x0a\x01\x03")
#define OID_X509_CERTIFICATE BYTES("\x06\x0a\x2a\x86\x48\x86\xf7\x0d\x01\x09\x16\x01")
#define OID_FRIENDLY_NAME BYTES("\x06\x09\x2a\x86\x48\x86\xf7\x0d\x01\x09\x14")
#define OID_JAVA_TRUSTED_USAGE BYTES("\x06\x0c\x60\x86\x48\x01\x86\xf9\x66\xad\xca\x7b\x01\x01")
#define OID_ANY_USAGE BYTES("\x06\x04\x55\x1d\x25\x00")

enum der_tag {
    DER_INTEGER = 0x02,
    DER_OCTETS = 0x04,
    DER_OID = 0x06,
    DER_UTF8 = 0x0c,
    DER_PRINTABLE = 0x13,
    DER_T61 = 0x14,
    DER_IA5 = 0x16,
    DER_VISIBLE = 0x1a,
    DER_BMP = 0x1e,
    DER_SEQUENCE = 0x30,
    DER_SET = 0x31,
    DER_EXPLICIT_0 = 0xa0,
};

#define JKS_HEADER BYTES("\xfe\xed\xfe\xed\0\0\0\2") /* the magic number, and version 2 */

enum {
    JKS_TRUSTED_ENTRY = 2,
};

static void add_slice(struct buf *out, struct slice bytes)
{
    buf_add(out, bytes.data, bytes.len);
}

static void add_uint(struct buf *out, uint64_t value, size_t bytes)
{
    while (bytes-- > 0)
        buf_add_char(out, (char)(value >> 8 * bytes));
}

static void add_utf16(struct buf *out, const char *ascii)
{
    for (; *ascii; ascii++)
        add_uint(out, (unsigned char)*ascii, 2);
}

/* Takes the contents of the next value, if it has this tag. */
static bool der_take(struct slice *in, uint32_t tag, struct slice *ret)
{
    struct slice rest = *in;
    uint32_t found, len;
    if (!slice_take_uint(&rest, 1, &found) || found != tag || !slice_take_uint(&rest, 1, &len))
        return false;
    /* From 0x80 on, the byte says how many more hold the length. DER has no indefinite length, which would be 0. */
    if (len >= 0x80) {
        size_t width = len - 0x80;
        if (width == 0 || width > sizeof len || !slice_take_uint(&rest, width, &len))
            return false;
    }
    if (!slice_take(&rest, len, ret))
        return false;
    *in = rest;
    return true;
}

static void der_add(struct buf *out, uint32_t tag, struct slice contents)
{
    size_t width = 1;
    if (contents.len > 0xffff)
        width = 3;
    else if (contents.len > 0xff)
        width = 2;
    add_uint(out, tag, 1);
    if (contents.len >= 0x80)
        add_uint(out, 0x80 | width, 1);
    add_uint(out, contents.len, width);
    add_slice(out, contents);
}

/* Makes all of `value` the contents of one value with this tag, after `prefix`. */
static void der_wrap(struct buf *value, struct slice prefix, uint32_t tag)
{
    struct buf wrapped = { 0 };
    add_slice(&wrapped, prefix);
    der_add(&wrapped, tag, buf_slice(value));
    buf_free(value);
    *value = wrapped;
}

static void add_utf8(struct buf *out, uint32_t code)
{
    if (code < 0x80)
        add_uint(out, code, 1);
    else if (code < 0x800)
        add_uint(out, 0xc080 | (code >> 6) << 8 | (code & 0x3f), 2);
    else
        add_uint(out, 0xe08080 | (code >> 12) << 16 | (code >> 6 & 0x3f) << 8 | (code & 0x3f), 3);
}

/* OpenSSL hashes text as UTF-8, with ASCII in lower case and each inner run of space as one space. */
static void add_canonical_value(struct buf *out, struct slice value)
{
    static const enum der_tag text_tags[] = { DER_UTF8, DER_PRINTABLE, DER_T61, DER_IA5, DER_VISIBLE, DER_BMP };
    TABLE_EACH(tag, text_tags) {
        struct slice text;
        if (!der_take(&value, *tag, &text))
            continue;
        AUTO_BUF struct buf canonical = { 0 };
        bool after_space = false;
        for (uint32_t code; slice_take_uint(&text, *tag == DER_BMP ? 2 : 1, &code);) {
            bool is_space = code < 0x80 && isspace((int)code);
            if (!is_space && after_space && canonical.len > 0)
                buf_add_char(&canonical, ' ');
            after_space = is_space;
            if (code >= 0x80 && *tag == DER_UTF8)
                add_uint(&canonical, code, 1);
            else if (!is_space)
                add_utf8(&canonical, code < 0x80 ? (uint32_t)tolower((int)code) : code);
        }
        der_add(out, DER_UTF8, buf_slice(&canonical));
        return;
    }
    add_slice(out, value);
}

/* The same as der_take(), but with the value's tag and length. */
static bool der_take_whole(struct slice *in, uint32_t tag, struct slice *ret)
{
    struct slice start = *in, contents;
    return der_take(in, tag, &contents) && slice_take(&start, start.len - in->len, ret);
}

bool certificate_read_names(struct slice der, struct certificate_names *ret)
{
    struct slice certificate, fields, version, algorithm, validity;
    if (!der_take(&der, DER_SEQUENCE, &certificate) || !der_take(&certificate, DER_SEQUENCE, &fields))
        return false;
    der_take(&fields, DER_EXPLICIT_0, &version);
    return der_take_whole(&fields, DER_INTEGER, &ret->serial) && der_take(&fields, DER_SEQUENCE, &algorithm) &&
           der_take_whole(&fields, DER_SEQUENCE, &ret->issuer) && der_take(&fields, DER_SEQUENCE, &validity) &&
           der_take_whole(&fields, DER_SEQUENCE, &ret->subject);
}

/* Takes what comes before `mark`, and drops the mark. */
static bool take_until(struct slice *in, const char *mark, struct slice *ret)
{
    /* memchr() crosses a certificate's digits many times faster than memmem(). */
    const char *first = memchr(in->data, mark[0], in->len);
    const char *found = first ? memmem(first, in->len - (size_t)(first - in->data), mark, strlen(mark)) : NULL;
    return found && slice_take(in, (size_t)(found - in->data), ret) && slice_take_prefix(in, mark);
}

bool pem_take_certificate(struct slice *in, struct pem_block *ret)
{
    for (struct slice before, label, end_label; take_until(in, "-----BEGIN ", &before);) {
        if (!take_until(in, "-----", &label))
            return false;
        if (!slice_is(label, "CERTIFICATE") && !slice_is(label, "TRUSTED CERTIFICATE"))
            continue;
        /* One that is cut short must not swallow the next block, which may be a key. */
        struct slice rest = *in;
        if (!take_until(&rest, "-----", &ret->base64) || !slice_take_prefix(&rest, "END ") ||
            !take_until(&rest, "-----", &end_label) || !slice_equal(label, end_label))
            continue;
        slice_take_prefix(&rest, "\r");
        slice_take_prefix(&rest, "\n");
        const char *start = before.data + before.len;
        ret->whole = (struct slice){ start, (size_t)(rest.data - start) };
        *in = rest;
        return true;
    }
    return false;
}

bool bundle_remove(struct slice bundle, struct slice der, struct buf *out)
{
    const char *copied = bundle.data;
    struct pem_block block;
    for (struct slice rest = bundle; pem_take_certificate(&rest, &block);) {
        /* In a TRUSTED CERTIFICATE, more follows the certificate. */
        AUTO_BUF struct buf bytes = { 0 };
        if (!base64_decode(block.base64, &bytes) || bytes.len < der.len ||
            !slice_equal((struct slice){ bytes.data, der.len }, der))
            continue;
        buf_add(out, copied, (size_t)(block.whole.data - copied));
        copied = rest.data;
    }
    if (copied == bundle.data)
        return false;
    buf_add(out, copied, (size_t)(bundle.data + bundle.len - copied));
    return true;
}

bool certificate_subject_hash(struct slice der, uint32_t *ret)
{
    struct certificate_names names;
    struct slice subject, parts, part, oid;
    if (!certificate_read_names(der, &names) || !der_take(&names.subject, DER_SEQUENCE, &subject))
        return false;
    AUTO_BUF struct buf name = { 0 };
    while (der_take(&subject, DER_SET, &parts)) {
        AUTO_BUF struct buf set = { 0 };
        while (der_take(&parts, DER_SEQUENCE, &part) && der_take(&part, DER_OID, &oid)) {
            AUTO_BUF struct buf pair = { 0 };
            der_add(&pair, DER_OID, oid);
            add_canonical_value(&pair, part);
            der_add(&set, DER_SEQUENCE, buf_slice(&pair));
        }
        der_add(&name, DER_SET, buf_slice(&set));
    }
    uint8_t digest[SHA1_BYTES];
    hash_sha1(buf_slice(&name), digest);
    *ret = (uint32_t)digest[3] << 24 | (uint32_t)digest[2] << 16 | (uint32_t)digest[1] << 8 | digest[0];
    return true;
}

/* A JKS ends with this digest of its password, a fixed phrase, and all that came before. */
static void jks_digest(struct slice contents, uint8_t digest[static SHA1_BYTES])
{
    AUTO_BUF struct buf input = { 0 };
    add_utf16(&input, "changeit");
    buf_add_str(&input, "Mighty Aphrodite");
    add_slice(&input, contents);
    hash_sha1(buf_slice(&input), digest);
}

static bool jks_take_header(struct slice *in, uint32_t *ret_entries)
{
    struct slice header;
    return slice_take(in, JKS_HEADER.len, &header) && slice_equal(header, JKS_HEADER) &&
           slice_take_uint(in, 4, ret_entries);
}

static bool jks_add(struct slice store, const struct certificate *const *added, size_t count, struct buf *out)
{
    struct slice contents;
    uint32_t entries;
    uint8_t digest[SHA1_BYTES];
    if (store.len < sizeof digest || !slice_take(&store, store.len - sizeof digest, &contents))
        return false;
    jks_digest(contents, digest);
    if (memcmp(digest, store.data, sizeof digest) != 0)
        return false;
    if (!jks_take_header(&contents, &entries))
        return false;

    add_slice(out, JKS_HEADER);
    add_uint(out, entries + count, 4);
    add_slice(out, contents);
    for (size_t i = 0; i < count; i++) {
        add_uint(out, JKS_TRUSTED_ENTRY, 4);
        add_uint(out, strlen(added[i]->name), 2);
        buf_add_str(out, added[i]->name);
        add_uint(out, 0, 8); /* when it was added */
        add_slice(out, BYTES("\0\5X.509"));
        add_uint(out, added[i]->der.len, 4);
        add_slice(out, buf_slice(&added[i]->der));
    }
    jks_digest(buf_slice(out), digest);
    buf_add(out, digest, sizeof digest);
    return true;
}

static void add_attribute(struct buf *out, struct slice oid, struct slice value)
{
    AUTO_BUF struct buf attribute = { 0 };
    add_slice(&attribute, oid);
    der_add(&attribute, DER_SET, value);
    der_add(out, DER_SEQUENCE, buf_slice(&attribute));
}

/* SEQUENCE { oid, [0] OCTET STRING }: the shape of both a data ContentInfo and a CertBag (RFC 7292). */
static void wrap_typed_octets(struct buf *value, struct slice oid)
{
    der_wrap(value, BYTES(""), DER_OCTETS);
    der_wrap(value, oid, DER_EXPLICIT_0);
    der_wrap(value, BYTES(""), DER_SEQUENCE);
}

/* Java trusts a bag only if it has the usage attribute. */
static void add_trusted_bag(struct buf *out, const struct certificate *certificate)
{
    AUTO_BUF struct buf bag = { 0 }, alias = { 0 }, attributes = { 0 };
    add_slice(&bag, buf_slice(&certificate->der));
    wrap_typed_octets(&bag, OID_X509_CERTIFICATE);
    der_wrap(&bag, OID_CERT_BAG, DER_EXPLICIT_0);
    add_utf16(&alias, certificate->name);
    der_wrap(&alias, BYTES(""), DER_BMP);
    add_attribute(&attributes, OID_JAVA_TRUSTED_USAGE, OID_ANY_USAGE);
    add_attribute(&attributes, OID_FRIENDLY_NAME, buf_slice(&alias));
    der_add(&bag, DER_SET, buf_slice(&attributes));
    der_add(out, DER_SEQUENCE, buf_slice(&bag));
}

/* `safe` holds the parts. The MAC is dropped: a JDK's own cacerts has none either. */
static void pkcs12_write(struct buf *safe, struct buf *out)
{
    AUTO_BUF struct buf body = { 0 };
    der_wrap(safe, BYTES(""), DER_SEQUENCE);
    wrap_typed_octets(safe, OID_DATA);
    der_add(&body, DER_INTEGER, BYTES("\3"));
    add_slice(&body, buf_slice(safe));
    der_add(out, DER_SEQUENCE, buf_slice(&body));
}

/* From the contents of a data ContentInfo to those of the sequence that it wraps. */
static bool take_data(struct slice info, struct slice *ret)
{
    struct slice skipped, content, octets;
    return der_take(&info, DER_OID, &skipped) && der_take(&info, DER_EXPLICIT_0, &content) &&
           der_take(&content, DER_OCTETS, &octets) && der_take(&octets, DER_SEQUENCE, ret);
}

static bool pkcs12_parts(struct slice store, struct slice *ret)
{
    struct slice pfx, skipped, info;
    return der_take(&store, DER_SEQUENCE, &pfx) && der_take(&pfx, DER_INTEGER, &skipped) &&
           der_take(&pfx, DER_SEQUENCE, &info) && take_data(info, ret);
}

/* The new entries form one more unencrypted part. */
static bool pkcs12_add(struct slice store, const struct certificate *const *added, size_t count, struct buf *out)
{
    struct slice parts;
    if (!pkcs12_parts(store, &parts))
        return false;

    AUTO_BUF struct buf part = { 0 };
    for (size_t i = 0; i < count; i++)
        add_trusted_bag(&part, added[i]);
    der_wrap(&part, BYTES(""), DER_SEQUENCE);
    wrap_typed_octets(&part, OID_DATA);

    AUTO_BUF struct buf safe = { 0 };
    add_slice(&safe, parts);
    add_slice(&safe, buf_slice(&part));
    pkcs12_write(&safe, out);
    return true;
}

bool keystore_add(struct slice store, const struct certificate *const *added, size_t count, struct buf *out)
{
    return pkcs12_add(store, added, count, out) || jks_add(store, added, count, out);
}

void keystore_from_bundle(struct slice bundle, struct buf *out)
{
    AUTO_BUF struct buf part = { 0 };
    struct pem_block block;
    buf_reserve(&part, bundle.len);
    for (size_t number = 0; pem_take_certificate(&bundle, &block); number++) {
        char alias[32];
        snprintf(alias, sizeof alias, "root-%zu", number);
        struct certificate root = { .name = alias };
        struct certificate_names names;
        struct slice whole, rest;
        bool decoded = base64_decode(block.base64, &root.der);
        rest = buf_slice(&root.der);
        /* Java refuses the whole store for one bad entry. What follows a certificate may say that it is distrusted. */
        if (decoded && der_take_whole(&rest, DER_SEQUENCE, &whole) && rest.len == 0 &&
            certificate_read_names(whole, &names))
            add_trusted_bag(&part, &root);
        buf_free(&root.der);
    }
    der_wrap(&part, BYTES(""), DER_SEQUENCE);
    wrap_typed_octets(&part, OID_DATA);
    pkcs12_write(&part, out);
}

static bool holds(struct slice bytes, struct slice der)
{
    return memmem(bytes.data, bytes.len, der.data, der.len);
}

static bool pkcs12_remove(struct slice store, struct slice der, struct buf *out)
{
    struct slice parts, part, bags, bag;
    if (!pkcs12_parts(store, &parts))
        return false;
    AUTO_BUF struct buf safe = { 0 };
    while (der_take(&parts, DER_SEQUENCE, &part)) {
        if (!holds(part, der)) {
            der_add(&safe, DER_SEQUENCE, part);
            continue;
        }
        if (!take_data(part, &bags))
            return false;
        AUTO_BUF struct buf kept = { 0 };
        while (der_take(&bags, DER_SEQUENCE, &bag))
            if (!holds(bag, der))
                der_add(&kept, DER_SEQUENCE, bag);
        if (kept.len == 0)
            continue;
        der_wrap(&kept, BYTES(""), DER_SEQUENCE);
        wrap_typed_octets(&kept, OID_DATA);
        add_slice(&safe, buf_slice(&kept));
    }
    pkcs12_write(&safe, out);
    return true;
}

static bool take_counted(struct slice *in, size_t width, struct slice *ret)
{
    uint32_t len;
    return slice_take_uint(in, width, &len) && slice_take(in, len, ret);
}

static bool jks_take_trusted_entry(struct slice *in, struct slice *ret_certificate)
{
    uint32_t kind;
    if (!slice_take_uint(in, 4, &kind) || kind != JKS_TRUSTED_ENTRY)
        return false;
    struct slice alias, date, type;
    return take_counted(in, 2, &alias) && slice_take(in, 8, &date) && take_counted(in, 2, &type) &&
           take_counted(in, 4, ret_certificate);
}

/* Only for a store of nothing but trusted certificates, as cacerts is. */
static bool jks_remove(struct slice store, struct slice der, struct buf *out)
{
    uint32_t entries, kept = 0;
    if (!jks_take_header(&store, &entries))
        return false;
    AUTO_BUF struct buf rest = { 0 };
    for (; entries > 0; entries--) {
        struct slice start = store, certificate;
        if (!jks_take_trusted_entry(&store, &certificate))
            return false;
        if (!holds(certificate, der)) {
            buf_add(&rest, start.data, start.len - store.len);
            kept++;
        }
    }
    add_slice(out, JKS_HEADER);
    add_uint(out, kept, 4);
    add_slice(out, buf_slice(&rest));
    uint8_t digest[SHA1_BYTES];
    jks_digest(buf_slice(out), digest);
    buf_add(out, digest, sizeof digest);
    return true;
}

bool keystore_remove(struct slice store, struct slice der, struct buf *out)
{
    return pkcs12_remove(store, der, out) || jks_remove(store, der, out);
}

/*
 * Input: a form, then a reference, the headers of a challenge, or an image's documents, one a line. In a document,
 * "@" stands for the digest and size of the one before it, and the last is the image.
 */
#include "base/digest.h"
#include "fuzz.h"
#include "image/helper/challenge.h"
#include "image/manifest.h"
#include "image/reference.h"

enum {
    MAX_DOCUMENTS = 8,
};

static bool same_part(const char *a, const char *b)
{
    return a == b || streq(a, b);
}

/* Its parts go into URLs and approvals, so they must be plain, and mean the same when put together again. */
static void check_reference(struct slice input)
{
    AUTO_FREE char *text = take_text(&input, '\0');
    AUTO_REFERENCE struct reference parsed = { 0 };
    AUTO_REFERENCE struct reference again = { 0 };
    AUTO_ERROR struct error err = { 0 };
    if (!succeeded(reference_parse(text, &parsed, &err), &err))
        return;
    CHECK(!parsed.digest || digest_hex(parsed.digest));
    if (parsed.layout)
        return;

    AUTO_FREE char *origin = reference_origin(&parsed);
    AUTO_FREE char *whole = xasprintf("%s%s%s%s%s", origin, parsed.tag ? ":" : "", parsed.tag ?: "",
                                      parsed.digest ? "@" : "", parsed.digest ?: "");
    CHECK(!origin[strspn(origin, "abcdefghijklmnopqrstuvwxyz0123456789._-/:[]")] && !strstr(origin, ".."));
    CHECK(!strpbrk(reference_version(&parsed), "/?#% \r\n"));
    registry_is_loopback(parsed.registry);
    if (reference_parse(whole, &again, &err) < 0) {
        CHECK(strstr(err.message, "limit")); /* Docker Hub's name has made it longer */
        return;
    }
    CHECK(streq(again.registry, parsed.registry) && streq(again.repository, parsed.repository));
    CHECK(same_part(again.tag, parsed.tag) && same_part(again.digest, parsed.digest));
}

static void check_challenge(struct slice input)
{
    AUTO_STRV struct strv headers = { 0 };
    AUTO_CHALLENGE struct challenge challenge = { 0 };
    while (input.len > 0)
        strv_add_owned(&headers, take_text(&input, '\n'));
    challenge_choose(&headers, &challenge);
    CHECK(challenge.scheme != CHALLENGE_NONE || (!challenge.realm && !challenge.service));
}

struct documents {
    struct strv texts, digests;
    size_t reads, forged_read;
};

static int read_document(void *context, UNUSED enum blob_kind kind, const char *digest, struct buf *out,
                         struct error *err)
{
    struct documents *documents = context;
    CHECK(digest_hex(digest));
    for (size_t i = 0; i < documents->texts.len; i++) {
        if (streq(documents->digests.items[i], digest)) {
            buf_add_str(out, documents->texts.items[i]);
            if (++documents->reads == documents->forged_read)
                out->data[0] ^= 1;
            return 0;
        }
    }
    return error_set(err, -ENOENT, "there is no %s", digest);
}

static void add_document(struct documents *documents, const char *text)
{
    struct buf filled = { 0 };
    size_t count = documents->texts.len;
    add_described(&filled, text, slice_of(count > 0 ? documents->texts.items[count - 1] : ""));
    strv_add_owned(&documents->digests, digest_of(buf_slice(&filled)));
    strv_add_owned(&documents->texts, buf_take(&filled));
}

static void check_image(struct documents *documents)
{
    AUTO_IMAGE struct image image = { 0 };
    AUTO_ERROR struct error err = { 0 };
    const struct document_source source = { read_document, NULL, documents };
    const char *top = documents->digests.items[documents->digests.len - 1];
    if (!succeeded(manifest_load(&source, top, &image, &err), &err))
        return;
    CHECK(streq(image.digest, top) && json_is_object(image.annotations) && json_is_object(image.config));
    JSON_EACH(layer, image.layers)
        CHECK(digest_hex(json_get_str(layer, "digest")) && digest_hex(json_get_str(layer, "diffId")) &&
              json_get_int(layer, "size") >= 0);

    /* Every document that it rests on is verified. */
    for (size_t forged = documents->reads; forged > 0; forged--) {
        documents->reads = 0;
        documents->forged_read = forged;
        CHECK(manifest_load(&source, top, &image, &err) == -EBADMSG);
        error_clear(&err);
    }
}

static void check_platforms(struct documents *documents)
{
    AUTO_JSON json_t *platforms = NULL;
    struct error err = { 0 };
    const char *top = documents->digests.items[documents->digests.len - 1];
    succeeded(
        manifest_list_platforms(&(struct document_source){ read_document, NULL, documents }, top, &platforms, &err),
        &err);
    JSON_EACH(platform, platforms)
        CHECK(digest_hex(json_get_str(platform, "digest")) && json_is_object(json_object_get(platform, "manifest")));
}

static void check_documents(struct slice input)
{
    struct documents documents = { 0 };
    do {
        AUTO_FREE char *text = take_text(&input, '\n');
        add_document(&documents, text);
    } while (input.len > 0 && documents.texts.len < MAX_DOCUMENTS);
    check_platforms(&documents);
    documents.reads = 0;
    check_image(&documents);
    strv_free(&documents.texts);
    strv_free(&documents.digests);
}

void fuzz(struct slice input)
{
    static void (*const forms[])(struct slice) = { check_reference, check_challenge, check_documents };
    void (*check)(struct slice) = forms[take_choice(&input, ARRAY_LEN(forms))];
    check(input);
}

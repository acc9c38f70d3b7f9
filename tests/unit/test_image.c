/* References, manifests and challenges: the parsers that need no disk. */
#include "unit.h"

#include "base/alloc.h"
#include "base/digest.h"
#include "image/helper/challenge.h"
#include "image/manifest.h"
#include "image/reference.h"

#define DIGEST "sha256:0123456789abcdef0123456789abcdef0123456789abcdef0123456789abcdef"

static void references_are_normalized(UNUSED void **state)
{
    static const struct {
        const char *text, *place, *version;
    } cases[] = {
        { "debian", "docker.io/library/debian", "latest" },
        { "docker/sbx-kit:1.0", "docker.io/docker/sbx-kit", "1.0" },
        { "index.docker.io/debian:12", "docker.io/library/debian", "12" },
        { "localhost:5000", "docker.io/library/localhost", "5000" },
        { "localhost/a", "localhost/a", "latest" },
        { "GHCR.io:443/a/b__c--d.e:V_1", "ghcr.io:443/a/b__c--d.e", "V_1" },
        { "[::1]:5000/a:1@" DIGEST, "[::1]:5000/a", DIGEST },
        { "oci:./dir", "./dir", "latest" },
        { "oci:/a@b/dir:example.com/a:1", "/a@b/dir", "example.com/a:1" },
        { "oci:dir@" DIGEST, "dir", DIGEST },
    };
    TABLE_EACH(row, cases) {
        AUTO_REFERENCE struct reference reference = { 0 };
        AUTO_ERROR struct error err = { 0 };
        assert_int_equal(reference_parse(row->text, &reference, &err), 0);
        AUTO_FREE char *place = reference.layout ? xstrdup(reference.layout) : reference_origin(&reference);
        assert_string_equal(place, row->place);
        assert_string_equal(reference_version(&reference), row->version);
    }
}

static void bad_references_are_explained(UNUSED void **state)
{
    static const char *const cases[][2] = {
        { "", "lower-case" },
        { "a/B", "lower-case" },
        { "a.test/../b", "lower-case" },
        { "a.test/b?c", "lower-case" },
        { "a//b", "lower-case" },
        { "a___b", "lower-case" },
        { "a/", "lower-case" },
        { "a\n", "lower-case" },
        { "a:", "a tag" },
        { "a:-1", "a tag" },
        { "a:1#2", "a tag" },
        { "a@sha256:12", "a digest" },
        { "user@a.test/b", "a digest" },
        { "a.test:99999/b", "HOST:PORT" },
        { "a..test/b", "HOST:PORT" },
        { "[::1/b", "HOST:PORT" },
        { "https://a.test/b", "scheme" },
        { "oci:", "oci:DIR" },
        { "oci:a:", "oci:DIR" },
    };
    TABLE_EACH(row, cases) {
        struct reference reference;
        AUTO_ERROR struct error err = { 0 };
        assert_int_equal(reference_parse((*row)[0], &reference, &err), -EINVAL);
        assert_contains(err.message, (*row)[1]);
    }
}

static void only_loopback_is_loopback(UNUSED void **state)
{
    static const char *const yes[] = { "localhost", "localhost:5000", "127.9.9.9:1", "[::1]:5000" };
    static const char *const no[] = { "localhost.a.test", "127.0.0.1.a.test", "128.0.0.1", "[::2]", "0.0.0.0" };
    TABLE_EACH(host, yes)
        assert_true(registry_is_loopback(*host));
    TABLE_EACH(host, no)
        assert_false(registry_is_loopback(*host));
}

static void the_best_challenge_is_chosen(UNUSED void **state)
{
    static const struct {
        const char *headers[2];
        enum challenge_scheme scheme;
        const char *realm, *service;
    } cases[] = {
        { { "Bearer realm=\"https://a/t?x=1\",service=\"s\",scope=\"r:a:pull,push\"" },
          CHALLENGE_BEARER,
          "https://a/t?x=1",
          "s" },
        { { "Basic realm=\"b\", BEARER Service = s , realm=\"a\\\"b, Basic\"" }, CHALLENGE_BEARER, "a\"b, Basic", "s" },
        { { "Bearer realm=a", "Basic realm=b, service=c" }, CHALLENGE_BEARER, "a", "" },
        { { "Negotiate abc==, Basic realm=\"open\\" }, CHALLENGE_BASIC, "open\\", "" },
        { { "Digest realm=a", "=,\"" }, CHALLENGE_NONE, "", "" },
    };
    TABLE_EACH(row, cases) {
        AUTO_STRV struct strv headers = { 0 };
        TABLE_EACH(header, row->headers)
            strv_add(&headers, *header ?: "");
        AUTO_CHALLENGE struct challenge challenge;
        challenge_choose(&headers, &challenge);
        assert_int_equal(challenge.scheme, row->scheme);
        assert_string_equal(challenge.realm ?: "", row->realm);
        assert_string_equal(challenge.service ?: "", row->service);
    }
}

static json_t *documents; /* digest: text */

static int read_document(UNUSED void *context, UNUSED enum blob_kind kind, const char *digest, struct buf *out,
                         UNUSED struct error *err)
{
    buf_add_str(out, json_get_text(documents, digest));
    return 0;
}

/* JSON with ' for ". */
static json_t *parse(const char *text)
{
    AUTO_FREE char *copy = xstrdup(text);
    for (char *quote; (quote = strchr(copy, '\''));)
        *quote = '"';
    json_t *value = json_loads(copy, 0, NULL);
    assert_non_null(value);
    return value;
}

static json_t *with(json_t *object, const char *changes)
{
    json_object_update_new(object, parse(changes));
    return object;
}

/* Takes `document` and returns its descriptor. */
static json_t *publish(json_t *document)
{
    AUTO_FREE char *text = json_canonical(document);
    AUTO_FREE char *digest = digest_of(slice_of(text));
    json_decref(document);
    json_object_set_new(documents, digest, json_string(text));
    return json_pack("{s:s, s:i}", "digest", digest, "size", (int)strlen(text));
}

static json_t *make_image(const char *manifest_changes, const char *config_changes)
{
    json_t *config = publish(with(parse("{'rootfs': {'diff_ids': ['" DIGEST "']}}"), config_changes));
    json_t *manifest = parse("{'schemaVersion': 2, 'layers': [{'digest': '" DIGEST "', 'size': 1, "
                             "'mediaType': 'application/vnd.oci.image.layer.v1.tar'}]}");
    json_object_set_new(manifest, "config", with(config, "{'mediaType': '" OCI_CONFIG_TYPE "'}"));
    return publish(with(manifest, manifest_changes));
}

static json_t *make_index(json_t *entries, const char *changes)
{
    return publish(with(json_pack("{s:i, s:o}", "schemaVersion", 2, "manifests", entries), changes));
}

static int load(json_t *descriptor, struct image *ret, struct error *err)
{
    int r = manifest_load(&(struct document_source){ read_document }, json_get_str(descriptor, "digest"), ret, err);
    json_decref(descriptor);
    return r;
}

/* requirement: SPEC-v3 §9.3/manifest-fallback */
static void annotations_fall_back_to_the_manifest(UNUSED void **state)
{
    static const char *const cases[][2] = {
        { "{}", "inner" },
        { "{'annotations': {'other': 'x'}}", "inner" },
        { "{'annotations': {'" DESCRIPTOR_ANNOTATION "': 'outer'}}", "outer" },
    };
    TABLE_EACH(row, cases) {
        json_t *inner = make_image("{'annotations': {'" DESCRIPTOR_ANNOTATION "': 'inner'}}", "{}");
        AUTO_IMAGE struct image image = { 0 };
        AUTO_ERROR struct error err = { 0 };
        assert_int_equal(load(make_index(json_pack("[o]", inner), (*row)[0]), &image, &err), 0);
        assert_string_equal(json_get_text(image.annotations, DESCRIPTOR_ANNOTATION), (*row)[1]);
    }
}

static void the_baseline_for_this_host_is_chosen(UNUSED void **state)
{
    const char *const offers[][3] = {
        { "unknown", "unknown", "" },
        { "windows", host_architecture, "" },
        { "linux", host_architecture, "v3" },
        { "linux", host_architecture, "" },
        { "linux", "s390x", "" },
    };
    json_t *entries = json_array();
    TABLE_EACH(offer, offers) {
        AUTO_FREE char *config = xasprintf("{'config': {'User': '%td', 'Cmd': null}}", offer - offers);
        json_t *entry = make_image("{}", config);
        json_object_set_new(
            entry, "platform",
            json_pack("{s:s, s:s, s:s}", "os", (*offer)[0], "architecture", (*offer)[1], "variant", (*offer)[2]));
        json_array_append_new(entries, entry);
    }
    AUTO_IMAGE struct image image = { 0 };
    AUTO_ERROR struct error err = { 0 };
    assert_int_equal(load(make_index(entries, "{}"), &image, &err), 0);
    AUTO_FREE char *config = json_canonical(image.config);
    assert_string_equal(config, "{\"User\":\"3\"}");
    assert_string_equal(json_get_text(json_array_get(image.layers, 0), "diffId"), DIGEST);
}

static void bad_images_are_explained(UNUSED void **state)
{
    static const char *const cases[][3] = {
        { "{'schemaVersion': 1}", "{}", "schema version" },
        { "{'manifests': []}", "{}", "neither" },
        { "{'mediaType': '" OCI_INDEX_TYPE "'}", "{}", "neither" },
        { "{'artifactType': 'application/x'}", "{}", "artifact of type \"application/x\"" },
        { "{'annotations': {'a': 1}}", "{}", "not a string" },
        { "{'layers': []}", "{}", "lists 0 layers" },
        { "{'layers': [{'digest': 'sha256:../../x', 'size': 1}]}", "{}", "not a sha256 digest" },
        { "{'layers': [{'digest': '" DIGEST "', 'size': -1}]}", "{}", "no valid size" },
        { "{'layers': [7]}", "{}", "not a sha256 digest" },
        { "{'config': {'mediaType': '" OCI_CONFIG_TYPE "', 'digest': '" DIGEST "', 'size': 1}}", "{}",
          "digest mismatch" },
        { "{'config': {'mediaType': '" OCI_CONFIG_TYPE "', 'digest': '" DIGEST "', 'size': 99999999}}", "{}", "limit" },
        { "{}", "{'rootfs': {'diff_ids': ['md5:1']}}", "not a sha256 digest" },
        { "{}", "{'config': {'Env': ['A=1', 2]}}", "Env" },
        { "{}", "{'config': {'Cmd': 'sh'}}", "Cmd" },
    };
    TABLE_EACH(row, cases) {
        struct image image;
        AUTO_ERROR struct error err = { 0 };
        assert_true(load(make_image((*row)[0], (*row)[1]), &image, &err) < 0);
        assert_contains(err.message, (*row)[2]);
    }
}

static void indexes_are_checked_and_bounded(UNUSED void **state)
{
    AUTO_IMAGE struct image image = { 0 };
    AUTO_ERROR struct error err = { 0 };
    assert_int_equal(
        load(make_index(json_pack("[o]", with(make_image("{}", "{}"), "{'size': 1}")), "{}"), &image, &err), -EBADMSG);
    assert_contains(err.message, "size mismatch");

    json_t *top = make_image("{}", "{'os': 'linux', 'architecture': 's390x'}");
    for (int depth = 0; depth < 4; depth++)
        top = make_index(json_pack("[o]", top), "{}");
    assert_int_equal(load(make_index(json_pack("[O]", top), "{}"), &image, &err), -ELOOP);
    assert_int_equal(load(top, &image, &err), 0);
    assert_string_equal(image.foreign, "linux/s390x");
}

static void assert_only_four_platforms_fit(const char *config, const char *limit)
{
    AUTO_JSON json_t *large = make_image("{}", config), *entries = json_array();
    for (int count = 1; count <= 5; count++) {
        json_array_append(entries, large);
        AUTO_JSON json_t *index = make_index(json_copy(entries), "{}");
        AUTO_ERROR struct error err = { 0 };
        int r = manifest_list_platforms(&(struct document_source){ read_document }, json_get_str(index, "digest"), NULL,
                                        &err);
        assert_int_equal(r, count < 5 ? 0 : -EFBIG);
        if (r < 0)
            assert_contains(err.message, limit);
    }
}

static void the_platforms_share_one_size_limit(UNUSED void **state)
{
    AUTO_FREE char *padding = xasprintf("{'padding': '%*s'}", 7 << 20, "");
    assert_only_four_platforms_fit(padding, "limit of 32 MiB");
}

static void the_platforms_share_one_count_of_values(UNUSED void **state)
{
    AUTO_BUF struct buf padding = { 0 };
    buf_add_str(&padding, "{'padding': [0");
    for (int i = 0; i < 210000; i++)
        buf_add_str(&padding, ",0");
    buf_add_str(&padding, "]}");
    assert_only_four_platforms_fit(buf_str(&padding), "1000000 values");
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(references_are_normalized),
        cmocka_unit_test(bad_references_are_explained),
        cmocka_unit_test(only_loopback_is_loopback),
        cmocka_unit_test(the_best_challenge_is_chosen),
        cmocka_unit_test(annotations_fall_back_to_the_manifest),
        cmocka_unit_test(the_baseline_for_this_host_is_chosen),
        cmocka_unit_test(bad_images_are_explained),
        cmocka_unit_test(indexes_are_checked_and_bounded),
        cmocka_unit_test(the_platforms_share_one_size_limit),
        cmocka_unit_test(the_platforms_share_one_count_of_values),
    };
    documents = json_object();
    return cmocka_run_group_tests(tests, NULL, NULL);
}

/* Input: a form, then a file that a Kit, an image or a sandbox may have written. */
#include "base/account.h"
#include "base/base64.h"
#include "base/json.h"
#include "base/text.h"
#include "build/recipe.h"
#include "build/steps.h"
#include "fuzz.h"
#include "git/config.h"
#include "git/index.h"
#include "kit/names.h"
#include "trust/formats.h"

/* A setting that is added after a complete line must be seen: nothing before it can hide it. */
static void fuzz_git_config(struct slice input)
{
    AUTO_JSON json_t *settings = git_config_parse(input);
    if (!settings)
        return;
    AUTO_BUF struct buf longer = { 0 };
    buf_add(&longer, input.data, input.len);
    buf_add_str(&longer, "\n\n[Core]\n\tPager = x\n");
    AUTO_JSON json_t *more = git_config_parse(buf_slice(&longer));
    CHECK(streq(git_config_last(more, "core.pager"), "x"));
}

static void fuzz_git_index(struct slice input)
{
    AUTO_GIT_INDEX struct git_index index = { 0 };
    size_t hash_bytes = take_choice(&input, 2) ? GIT_SHA256_BYTES : GIT_SHA1_BYTES;
    if (!git_index_parse(input, hash_bytes, &index))
        return;
    for (size_t i = 0; i < index.count; i++)
        CHECK(index.entries[i].path + strlen(git_entry_path(&index, &index.entries[i])) < index.paths.len);
}

/* "USER|PASSWD|GROUP". An id of -1 would tell the kernel to leave the process as root. */
static void fuzz_accounts(struct slice input)
{
    AUTO_FREE char *spec = take_text(&input, '|');
    AUTO_ACCOUNT struct account account = { 0 };
    struct slice passwd = slice_of("");
    struct error err = { 0 };
    slice_take_field(&input, '|', &passwd);
    if (!succeeded(account_resolve(passwd, input, spec, &account, &err), &err))
        return;
    CHECK(account.uid != UINT32_MAX && account.home[0] == '/' && account.groups[0] == account.gid);
    for (size_t i = 0; i < account.group_count; i++)
        CHECK(account.groups[i] != UINT32_MAX);
}

/* Copying a bundle's certificates never copies another block, and one that was removed is gone. */
static void fuzz_bundle(struct slice input)
{
    struct pem_block block;
    AUTO_BUF struct buf copy = { 0 }, der = { 0 }, without = { 0 }, again = { 0 }, keystore = { 0 }, kept = { 0 };
    for (struct slice rest = input; pem_take_certificate(&rest, &block);) {
        CHECK(!holds_text(block.base64, "-----"));
        buf_add(&copy, block.whole.data, block.whole.len);
        if (der.len == 0 && !base64_decode(block.base64, &der))
            buf_free(&der);
    }
    if (der.len > 0)
        CHECK(bundle_remove(buf_slice(&copy), buf_slice(&der), &without) &&
              !bundle_remove(buf_slice(&without), buf_slice(&der), &again));
    keystore_from_bundle(input, &keystore);
    CHECK(keystore_remove(buf_slice(&keystore), slice_of("absent"), &kept));
}

static void fuzz_certificate(struct slice input)
{
    fuzz_bundle(input);
    uint32_t hash, again;
    AUTO_BUF struct buf longer = { 0 };
    buf_add(&longer, input.data, input.len);
    buf_add_str(&longer, "trailing bytes");
    if (certificate_subject_hash(input, &hash))
        CHECK(certificate_subject_hash(buf_slice(&longer), &again) && again == hash);
}

/* Removing from a JKS gives it a right digest, so that it can then be added to. */
static void fuzz_keystore(struct slice input)
{
    static char der[] = "\x30\x10the sandbox's CA", name[] = "kitbox";
    const struct certificate ours = { name, { der, sizeof der - 1 } }, *added = &ours;
    AUTO_BUF struct buf clean = { 0 }, with = { 0 }, without = { 0 };
    if (!keystore_remove(input, buf_slice(&ours.der), &clean)) {
        keystore_add(input, &added, 1, &with);
        return;
    }
    CHECK(keystore_add(buf_slice(&clean), &added, 1, &with) && holds_text(buf_slice(&with), der));
    CHECK(keystore_remove(buf_slice(&with), buf_slice(&ours.der), &without));
    CHECK(!holds_text(buf_slice(&without), der) || holds_text(buf_slice(&clean), der));
}

/* Whatever it holds, it is shown as UTF-8 without control characters. */
static void fuzz_text(struct slice input)
{
    AUTO_FREE char *text = take_text(&input, '\0');
    AUTO_FREE char *shown = text_printable(text), *again = text_printable(shown);
    AUTO_JSON json_t *second_opinion = json_string(text);
    CHECK(text_is_utf8(slice_of(text)) == (second_opinion != NULL));
    CHECK(text_is_utf8(slice_of(shown)) && streq(shown, again));
    for (const unsigned char *c = (const unsigned char *)shown; *c; c++)
        CHECK(*c >= ' ' && *c != 0x7f && !(c[0] == 0xc2 && c[1] < 0xa0));
}

/* The builder gets the end of the file unchanged, and text is put in only where a line starts. */
static void fuzz_recipe(struct slice input)
{
    bool in_comment = take_choice(&input, 2);
    AUTO_FREE char *text = take_text(&input, '\0');
    CLEANUP(recipe_free) struct recipe recipe = { 0 };
    if (!text_is_utf8(slice_of(text)))
        return;
    recipe_scan(text, in_comment, &recipe);
    size_t len = strlen(recipe.text);
    CHECK(len <= strlen(text) && streq(text + strlen(text) - len, recipe.text) && recipe.from_end <= len);
    CHECK(recipe.from_end == 0 || recipe.from_end == len || recipe.text[recipe.from_end - 1] == '\n');
}

/* A package database can claim no name outside its own namespace. */
static void fuzz_packages(struct slice input)
{
    AUTO_JSON json_t *debs = json_object(), *apks = json_object();
    packages_from_dpkg(input, debs);
    packages_from_apk(input, apks);
    JSON_EACH_KEY(entry, present, debs)
        CHECK(after_prefix(entry, "deb/") && name_is_derived(entry));
    JSON_EACH_KEY(entry, present, apks)
        CHECK(after_prefix(entry, "apk/") && name_is_derived(entry));
}

void fuzz(struct slice input)
{
    static void (*const forms[])(struct slice) = { fuzz_git_config, fuzz_git_index, fuzz_accounts, fuzz_certificate,
                                                   fuzz_keystore,   fuzz_text,      fuzz_recipe,   fuzz_packages };
    void (*run)(struct slice) = forms[take_choice(&input, ARRAY_LEN(forms))];
    run(input);
}

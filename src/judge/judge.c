#include "judge/judge.h"

#include "base/alloc.h"
#include "base/text.h"
#include "image/manifest.h"
#include "judge/subject.h"
#include "kit/requests.h"

static char *platform_name(const json_t *stated)
{
    const char *variant = json_get_text(stated, "variant");
    AUTO_FREE char *name = xasprintf("%.32s/%.32s%s%.32s", json_get_str(stated, "os") ?: "unknown",
                                     json_get_str(stated, "architecture") ?: "unknown", *variant ? "/" : "", variant);
    return text_printable(name);
}

static void judge_shape(const struct subject *subject)
{
    const json_t *listed = json_object_get(subject->documents, "listedAs");
    const json_t *config = json_object_get(subject->documents, "config");
    if (json_array_size(subject->image.layers) == 0)
        found_error(subject, "SPEC-v3 §10", "its manifest has no layer; even a Kit without content stages its sources");
    if (streq(json_get_str(json_object_get(subject->documents, "manifest"), "mediaType"), DOCKER_MANIFEST_TYPE))
        found_warning(subject, "SPEC-v3 §10", "its manifest has Docker's media type; export it with OCI's");
    if (listed && !(streq(json_get_text(listed, "os"), json_get_text(config, "os")) &&
                    streq(json_get_text(listed, "architecture"), json_get_text(config, "architecture"))))
        found_error(subject, "SPEC-v3 §10", "the index lists it as %s, but its config says %s/%s", subject->platform,
                    json_get_text(config, "os"), json_get_text(config, "architecture"));
}

/* Leaves `declared` null for what is no Kit at all. */
static void read_documents(struct subject *subject)
{
    AUTO_ERROR struct error problem = { 0 };
    subject->platform =
        platform_name(json_object_get(subject->documents, "listedAs") ?: json_object_get(subject->documents, "config"));
    if (image_load_stored(json_get_str(subject->documents, "digest"), &subject->image, &problem) < 0) {
        found_error(subject, "SPEC-v3 §10", "%s", problem.message);
        return;
    }
    judge_shape(subject);
    const char *text = json_get_str(subject->image.annotations, DESCRIPTOR_ANNOTATION);
    if (!text) {
        found_error(subject, "SPEC-v3 §9.3", "its manifest has no " DESCRIPTOR_ANNOTATION " annotation");
        return;
    }
    kit_parse("the descriptor", slice_of(text), KIT_PUBLISHED, &subject->kit, &problem);
    if (json_is_object(subject->kit.written))
        subject->declared = subject->kit.descriptor ?: subject->kit.written;
    subject->requests = requests_of(json_object_get(subject->declared, "capabilities"));
    judge_declarations(subject);
}

static int judge_platform(struct subject *subject, const char *origin, struct error *err)
{
    read_documents(subject);
    if (!subject->declared)
        return 0;
    judge_annotations(subject);
    int r = image_unpack(origin, subject->image.layers, subject->map, subject->pull, err);
    if (r == -EBADMSG) {
        found_error(subject, "SPEC-v3 §10", "%s", err->message);
        return 0;
    }
    if (r == 0)
        r = view_add(&subject->view, subject->image.layers, subject->map, err);
    if (r < 0 || subject->view.count == 0)
        return r;
    judge_files(subject);
    r = judge_sources(subject, err);
    if (r == 0 && !subject_is_mixin(subject))
        r = judge_launch(subject, err);
    return r == 0 && subject_is_set(subject) && subject->kit.descriptor ? judge_set(subject, err) : r;
}

/* The errors come first. */
static json_t *make_report(const struct subject *subjects, size_t count, const json_t *findings)
{
    json_t *platforms = json_array(), *errors = json_array(), *warnings = json_array();
    for (size_t i = 0; i < count; i++)
        if (!json_has_str(platforms, subjects[i].platform))
            json_array_append_new(platforms, json_string(subjects[i].platform));
    JSON_EACH_KEY(key, alike, findings)
        JSON_EACH_KEY(message, finding, alike)
            json_array_append(streq(json_get_str(finding, "severity"), "error") ? errors : warnings, finding);
    bool conforms = json_array_size(errors) == 0;
    json_array_extend(errors, warnings);
    json_decref(warnings);
    return json_pack("{sb so so}", "conforms", conforms, "platforms", platforms, "findings", errors);
}

int judge_image(const char *origin, const char *digest, const struct idmap *map, const struct pull_options *pull,
                json_t **ret, struct error *err)
{
    AUTO_JSON json_t *platforms = NULL, *findings = json_object();
    int r = image_list_platforms(digest, &platforms, err);
    size_t count = json_array_size(platforms);
    if (count == 0)
        return r < 0 ? r : error_set(err, -ENOENT, "its index lists no image");

    struct subject *subjects = xcalloc(count, sizeof *subjects);
    for (size_t i = 0; r == 0 && i < count; i++) {
        subjects[i] = (struct subject){ json_array_get(platforms, i), map, pull, findings };
        r = judge_platform(&subjects[i], origin, err);
    }
    if (r == 0) {
        judge_agreement(subjects, count);
        r = judge_packages(subjects, count, err);
    }
    if (r == 0)
        *ret = make_report(subjects, count, findings);
    for (size_t i = 0; i < count; i++)
        subject_free(&subjects[i]);
    free(subjects);
    return r;
}

char *judge_describe(const json_t *report, const json_t *finding)
{
    AUTO_STRV struct strv platforms = { 0 };
    json_to_strv(json_object_get(finding, "platforms"), &platforms);
    AUTO_FREE char *list = strv_join(&platforms, ", ");
    const char *requirement = json_get_text(finding, "requirement"), *message = json_get_text(finding, "message");
    return platforms.len == json_array_size(json_object_get(report, "platforms"))
               ? xasprintf("%s: %s", requirement, message)
               : xasprintf("%s: %s (%s)", requirement, message, list);
}

int judge_before_export(const char *label, const char *origin, const char *digest, const struct idmap *map,
                        const struct pull_options *pull, struct error *err)
{
    AUTO_JSON json_t *report = NULL;
    AUTO_BUF struct buf errors = { 0 };
    int r = judge_image(origin, digest, map, pull, &report, err);
    JSON_EACH(finding, json_object_get(report, "findings")) {
        AUTO_FREE char *line = judge_describe(report, finding);
        if (streq(json_get_str(finding, "severity"), "error"))
            buf_printf(&errors, "\n  %s", line);
        else
            notice("warning: %s: %s", label, line);
    }
    return errors.len > 0 ? error_set(err, -EINVAL, "the result would not conform:%s", buf_str(&errors)) : r;
}

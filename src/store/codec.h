/*
 * Turns a struct into the JSON that is stored, and back, by a table of its fields. Decoding is strict, because a setting
 * that is misread could leave a sandbox more open than its user chose: a key that the table lacks, a value of another
 * type and a missing field that is required are all errors.
 */
#pragma once

#include <stddef.h>

#include "base/error.h"
#include "base/json.h"

struct optional_number {
    bool is_set;
    int64_t value;
};

struct optional_flag {
    bool is_set;
    bool value;
};

/* Each with the type that it has in the struct. All zeros stand for a value that is absent. */
enum codec_type {
    CODEC_TEXT,            /* char * */
    CODEC_TEXTS,           /* struct strv */
    CODEC_FLAG,            /* bool */
    CODEC_FALSE,           /* bool: it is set when the stored value is false. Another row may have the same key */
    CODEC_OPTIONAL_FLAG,   /* struct optional_flag */
    CODEC_NUMBER,          /* int64_t, not negative */
    CODEC_OPTIONAL_NUMBER, /* struct optional_number, not negative */
    CODEC_CHOICE,          /* an enum, whose value is an index into `choices` */
    CODEC_TEXT_MAP,        /* json_t *: an object of strings */
    CODEC_OBJECT,          /* json_t *: an object that another module reads */
    CODEC_RECORD,          /* a struct with these `fields` */
    CODEC_RECORDS,         /* a LIST_TYPE() such structs, each of `size` bytes */
};

/* NOLINTNEXTLINE(clang-analyzer-optin.performance.Padding): the order is that in which tables give the fields */
struct codec_field {
    const char *key; /* null ends a table */
    enum codec_type type;
    size_t offset;
    bool required;              /* it is stored even when it is all zeros */
    const char *const *choices; /* from index 1, up to a null */
    const struct codec_field *fields;
    size_t size;
};

/* Fields that are absent are left out. Text is not checked, so dumping the result fails if some is not UTF-8. */
json_t *codec_encode(const struct codec_field *fields, const void *record);
/*
 * Fills a zeroed `record`, which is to be freed after a failure too. Returns -ENOTSUP for a key that the table lacks, and
 * -EBADMSG for any other fault.
 */
int codec_decode(const struct codec_field *fields, const json_t *stored, void *record, struct error *err);
/* Fills a zeroed `to`. The two share nothing. */
void codec_copy(const struct codec_field *fields, const void *from, void *to);
void codec_free(const struct codec_field *fields, void *record);

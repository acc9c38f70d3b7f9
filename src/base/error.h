/*
 * The one error convention: a function returns a negative errno and leaves a message in `err` that names the
 * cause and, where there is one, the remedy. Callers may add context. The top of the program prints it once.
 */
#pragma once

#include "base/defs.h"

struct error {
    char *message; /* may span lines, and may hold untrusted text: print it with error_print() */
    bool refused;  /* a decision, not a failure: exit status 2 */
};

void error_clear(struct error *err);
#define AUTO_ERROR CLEANUP(error_clear)

void error_format(struct error *err, bool refused, int errnum, const char *format, ...) PRINTF_LIKE(4);
void error_prepend(struct error *err, const char *format, ...) PRINTF_LIKE(2);

/* These are macros so that the compiler and the analyzers see a negative value come back. */
#define ERROR_WITH_(code, call)                                                                                        \
    ({                                                                                                                 \
        int code_ = (code);                                                                                            \
        call;                                                                                                          \
        code_ < 0 ? code_ : -EIO;                                                                                      \
    })

/* Each yields `code`, a negative errno. */
#define error_set(err, code, ...) ERROR_WITH_(code, error_format(err, false, 0, __VA_ARGS__))
#define error_refuse(err, ...) ERROR_WITH_(-EPERM, error_format(err, true, 0, __VA_ARGS__))
/* Appends ": " and the text of `code`, or of errno. */
#define error_code(err, code, ...) ERROR_WITH_(code, error_format(err, false, -code_, __VA_ARGS__))
#define error_errno(err, ...) error_code(err, negative_errno(), __VA_ARGS__)
/* Puts "CONTEXT: " before the message that a callee left. */
#define error_wrap(err, code, ...) ERROR_WITH_(code, error_prepend(err, __VA_ARGS__))

/* Names the speaker, on a stream that others write to as well. */
#define MESSAGE_PREFIX "kitbox: "

/* Print "kitbox: MESSAGE" on standard error, with control characters made visible. A notice is one line. */
void error_print(const struct error *err);
void notice(const char *format, ...) PRINTF_LIKE(1);

/* Empties a log, open for appending, that has passed its limit. */
void log_trim(int log);
/* Says that standard error is such a log, to be trimmed before each message. */
void messages_go_to_log(void);

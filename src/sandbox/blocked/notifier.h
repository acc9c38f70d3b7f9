/* Turns a supervisor's news of blocked requests into a notification for the terminal that watches its sandbox. */
#pragma once

#include "base/buf.h"
#include "store/record.h"

#define NOTIFIER_TITLE "kitbox blocked a request"

struct notifier;

/*
 * For a command whose output goes to a terminal. It does not wait for the supervisor. Null where there is nothing to
 * watch for, and the functions below accept that.
 */
struct notifier *notifier_open(const struct sandbox *sandbox);
/* To be polled for input, or -1. */
int notifier_fd(const struct notifier *notifier);
/* Appends whole escape sequences, which neither print nor move the cursor. Never blocks. */
void notifier_take(struct notifier *notifier, struct buf *out);
void notifier_close(struct notifier **notifier);

/* Whether the user has turned all notifications off. */
bool notifier_is_off(void);
/* With "?" for each byte that could mean something in an escape sequence, in markup or in quotes. */
char *notifier_plain_text(struct slice text) __attribute__((returns_nonnull));

/*
 * Runs the host's git for an apply: on one of the user's repositories, or on a stage (stage.h). Only plumbing is used, and
 * with no hook, file monitor, filter or network, because the sandbox's files could choose among those or supply them.
 */
#pragma once

#include "base/buf.h"
#include "base/error.h"
#include "base/strv.h"
#include "sandbox/clone/git.h"

struct git_place {
    const char *git_dir;   /* or a .git file */
    const char *work_tree; /* only for commands that use the index */
    bool is_stage;         /* then none of the user's settings hold */
};

struct git_call {
    struct slice input;
    struct buf *output;
    int input_file, output_file; /* descriptors to use instead, or 0 */
    bool status_is_answer;       /* 1 is no failure */
    const struct strv *options;  /* that go before the command */
};

/* Returns the status. Any but 0 is an error that quotes git. */
int git_run(struct git_place place, const char *const *words, struct git_call call, struct error *err);
/* `ret` gets the output without its last newline. */
int git_run_for_line(struct git_place place, const char *const *words, struct slice input, char **ret,
                     struct error *err);
/* Appends the options that turn off every filter which the repository has. */
int git_list_filters_off(struct git_place place, struct strv *options, struct error *err);

/* The checks of `kitbox doctor`. Each returns FINE or LIMITED with a finding, or else a negative errno. */
#pragma once

#include "image/store.h"

enum {
    FINE,
    LIMITED
};

/* host.c: what can be looked up. */
int check_kernel(char **ret_finding, struct error *err);
int check_programs(char **ret_finding, struct error *err);
int check_state(char **ret_finding, struct error *err);
int check_users(char **ret_finding, struct error *err);
int check_guard(char **ret_finding, struct error *err);
int check_disk(char **ret_finding, struct error *err);
int check_roots(char **ret_finding, struct error *err);

/* sandbox.c: what is tried by running kitbox. */
int check_ns(char **ret_finding, struct error *err);
int check_vm(char **ret_finding, struct error *err);
int check_sandbox(char **ret_finding, struct error *err);
int check_kits(char **ret_finding, struct error *err);

/* image.c: what is tried on the way to an image. */
int check_images(char **ret_finding, struct error *err);
int check_builder(char **ret_finding, struct error *err);

/* A folder for a trial, on the data folder's file system. If doctor is killed, the next pull or prune removes it. */
struct trial {
    struct store_work work;
    char *folder;
};

#define TRIAL_INIT ((struct trial){ .work = STORE_WORK_INIT })
int trial_begin(struct trial *trial, struct error *err);
void trial_end(struct trial *trial);
#define AUTO_TRIAL CLEANUP(trial_end)

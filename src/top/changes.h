/*
 * Counts each sandbox's changed files. That walks the whole workspace, and holds locks that `run` and `exec` may wait
 * for. So only the sandboxes on the screen are counted, and each the more rarely the longer it takes.
 */
#pragma once

/* Starts a count, if one is due. */
void changes_tick(void);

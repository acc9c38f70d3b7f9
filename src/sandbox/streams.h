#pragma once

/* The caller's descriptors for a command's input, output and errors. They stay the caller's, and stay open. */
struct streams {
    int input, output, errors;
};

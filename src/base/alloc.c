#include "base/alloc.h"

#include <stdio.h>

static void *checked(void *pointer)
{
    if (!pointer) {
        fputs("kitbox: out of memory\n", stderr);
        abort();
    }
    return pointer;
}

void *xmalloc(size_t size)
{
    return checked(malloc(size ?: 1));
}

void *xcalloc(size_t count, size_t size)
{
    return checked(calloc(count ?: 1, size ?: 1));
}

void *xreallocarray(void *pointer, size_t count, size_t size)
{
    return checked(reallocarray(pointer, count ?: 1, size ?: 1));
}

char *xstrdup(const char *text)
{
    return checked(strdup(text));
}

char *xstrndup(const char *text, size_t len)
{
    return checked(strndup(text, len));
}

char *xvasprintf(const char *format, va_list args)
{
    char *text;
    return checked(vasprintf(&text, format, args) < 0 ? NULL : text);
}

char *xasprintf(const char *format, ...)
{
    va_list args;
    va_start(args, format);
    char *text = xvasprintf(format, args);
    va_end(args);
    return text;
}

char *join_secret(const char *const *parts)
{
    size_t size = 1;
    for (const char *const *part = parts; *part; part++)
        size += strlen(*part);
    char *text = xcalloc(size, 1), *end = text;
    for (; *parts; parts++)
        end = stpcpy(end, *parts);
    return text;
}

void free_secret(char **secret)
{
    if (*secret)
        explicit_bzero(*secret, strlen(*secret));
    free(take_ptr(secret));
}

#include "image/reference.h"

#include <arpa/inet.h>
#include <ctype.h>

#include "base/alloc.h"
#include "base/digest.h"

#define LOWER "abcdefghijklmnopqrstuvwxyz"
#define UPPER "ABCDEFGHIJKLMNOPQRSTUVWXYZ"
#define DIGITS "0123456789"

enum {
    MAX_REFERENCE = 4096,
    MAX_NAME = 255,
    MAX_TAG = 128,
};

void reference_free(struct reference *reference)
{
    free(reference->layout);
    free(reference->registry);
    free(reference->repository);
    free(reference->tag);
    free(reference->digest);
    *reference = (struct reference){ 0 };
}

/* Cuts `text` at `separator`, which points into it or is null, and returns a copy of what followed. */
static char *cut(char *separator)
{
    if (!separator)
        return NULL;
    *separator = '\0';
    return xstrdup(separator + 1);
}

/* The host of host[:port], without brackets. Null when the port or the brackets are malformed. */
static char *host_of(const char *registry)
{
    bool bracketed = registry[0] == '[';
    const char *host = registry + bracketed;
    size_t len = strcspn(host, bracketed ? "]" : ":");
    if (bracketed && host[len] != ']')
        return NULL;
    struct slice rest = slice_of(host + len + bracketed);
    uint64_t port;
    if (rest.len > 0 && !(slice_take_prefix(&rest, ":") && slice_to_uint(rest, UINT16_MAX, &port) && port > 0))
        return NULL;
    return xstrndup(host, len);
}

static bool is_registry(const char *registry)
{
    AUTO_FREE char *host = host_of(registry);
    if (!host)
        return false;
    if (registry[0] == '[')
        return inet_pton(AF_INET6, host, &(struct in6_addr){ 0 }) == 1;
    for (const char *label = host;;) {
        size_t len = strspn(label, LOWER DIGITS "-");
        if (len == 0 || label[0] == '-' || label[len - 1] == '-')
            return false;
        if (label[len] != '.')
            return label[len] == '\0';
        label += len + 1;
    }
}

bool registry_is_loopback(const char *registry)
{
    AUTO_FREE char *host = host_of(registry);
    struct in_addr v4;
    struct in6_addr v6;
    if (!host)
        return false;
    if (inet_pton(AF_INET, host, &v4) == 1)
        return ntohl(v4.s_addr) >> IN_CLASSA_NSHIFT == IN_LOOPBACKNET;
    if (inet_pton(AF_INET6, host, &v6) == 1)
        return IN6_IS_ADDR_LOOPBACK(&v6);
    return strcasecmp(host, "localhost") == 0;
}

/* Runs of lower-case letters and digits, joined by "/", ".", "_", "__" or any number of "-". */
static bool is_repository(const char *name)
{
    for (;;) {
        size_t run = strspn(name, LOWER DIGITS);
        if (run == 0)
            return false;
        name += run;
        if (*name == '\0')
            return true;
        if (*name == '-')
            name += strspn(name, "-");
        else if (after_prefix(name, "__"))
            name += 2;
        else if (strchr("/._", *name))
            name++;
    }
}

bool reference_is_tag(const char *tag)
{
    size_t len = strspn(tag, LOWER UPPER DIGITS "_.-");
    return len > 0 && len <= MAX_TAG && tag[len] == '\0' && tag[0] != '.' && tag[0] != '-';
}

/* Each of these returns what is wrong, or null. */

static const char *parse_layout(char *text, struct reference *reference)
{
    char *at = strrchr(text, '@');
    if (at && after_prefix(at, "@sha256:"))
        reference->digest = cut(at);
    reference->tag = cut(strchr(text, ':'));
    reference->layout = xstrdup(text);
    if (*text == '\0' || streq(reference->tag, ""))
        return "a layout is written oci:DIR or oci:DIR:TAG";
    return NULL;
}

static void split_name(const char *name, struct reference *reference)
{
    size_t first = strcspn(name, "/");
    bool has_registry = name[first] == '/' && (strcspn(name, ".:" UPPER) < first || after_prefix(name, "localhost/"));
    AUTO_FREE char *registry = has_registry ? xstrndup(name, first) : xstrdup(DOCKER_HUB);
    for (char *c = registry; *c; c++)
        *c = (char)tolower((unsigned char)*c);
    const char *path = has_registry ? name + first + 1 : name;

    bool is_hub = streq(registry, DOCKER_HUB) || streq(registry, "index." DOCKER_HUB) ||
                  streq(registry, "registry-1." DOCKER_HUB);
    reference->registry = xstrdup(is_hub ? DOCKER_HUB : registry);
    reference->repository = xasprintf("%s%s", is_hub && !strchr(path, '/') ? "library/" : "", path);
}

static const char *parse_remote(char *text, struct reference *reference)
{
    if (strstr(text, "://"))
        return "leave out the scheme, as in ghcr.io/owner/name:tag";
    reference->digest = cut(strchr(text, '@'));
    reference->tag = cut(strchr(strrchr(text, '/') ?: text, ':'));
    split_name(text, reference);

    if (strlen(text) > MAX_NAME)
        return "its name passes the limit of 255 characters";
    if (!is_registry(reference->registry))
        return "its registry is not HOST or HOST:PORT";
    /* Its origin, which is in lower case, would be read back as a name on Docker Hub, or as a layout. */
    if ((!strpbrk(reference->registry, ".:") && !streq(reference->registry, "localhost")) ||
        after_prefix(reference->registry, LAYOUT_PREFIX))
        return "write it in lower case; a registry's name needs a dot or a port, and cannot be \"oci\"";
    if (!is_repository(reference->repository))
        return "a name is made of lower-case letters and digits, joined by '/', '.', '_' or '-'";
    if (reference->tag && !reference_is_tag(reference->tag))
        return "a tag is made of letters, digits, '_', '.' and '-', to a limit of 128";
    return NULL;
}

int reference_parse(const char *text, struct reference *ret, struct error *err)
{
    if (strlen(text) > MAX_REFERENCE)
        return error_set(err, -EINVAL, "an image reference passes the limit of %d bytes", MAX_REFERENCE);

    AUTO_REFERENCE struct reference reference = { 0 };
    const char *layout = after_prefix(text, LAYOUT_PREFIX);
    AUTO_FREE char *copy = xstrdup(layout ?: text);
    const char *problem = layout ? parse_layout(copy, &reference) : parse_remote(copy, &reference);
    if (!problem && reference.digest && !digest_hex(reference.digest))
        problem = "a digest is \"sha256:\" and 64 lower-case hex digits";
    if (problem)
        return error_set(err, -EINVAL, "\"%s\" is not an image reference: %s", text, problem);
    *ret = reference;
    reference = (struct reference){ 0 };
    return 0;
}

char *reference_origin(const struct reference *reference)
{
    return xasprintf("%s/%s", reference->registry, reference->repository);
}

const char *reference_version(const struct reference *reference)
{
    return reference->digest ?: reference->tag ?: "latest";
}

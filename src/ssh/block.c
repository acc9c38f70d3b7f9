#include "ssh/block.h"

#include "base/alloc.h"

#define BEGIN_PREFIX "# >>> kitbox: hosts named *."
#define END_PREFIX "# <<< kitbox: hosts named *."
#define MADE_FILE "# This file did not exist before, and goes with the last of these blocks if nothing else is in it."

static const char *const fixed_options[] = {
    "ProxyUseFdpass no",
    /* The server is a child of ssh itself, so its key proves nothing. This accepts it without a prompt or a file. */
    "HostKeyAlias kitbox",
    "KnownHostsCommand /usr/bin/env echo %H %t %K",
    "StrictHostKeyChecking yes",
    "UserKnownHostsFile /dev/null",
    "UpdateHostKeys no",
    "CheckHostIP no",
    "VerifyHostKeyDNS no",
    "CanonicalizeHostname no",
    /* The server refuses these anyway. Here they keep a `Host *` block from asking. */
    "ForwardAgent no",
    "ForwardX11 no",
    "Tunnel no",
    /* A master that persists would keep the sandbox running, and ssh would hide our messages. */
    "ControlMaster no",
    "ControlPath none",
    "ControlPersist no",
    "Compression no",
    /* What every libssh has, whatever the user asks of hosts on a network. */
    "KexAlgorithms curve25519-sha256",
    "HostKeyAlgorithms ssh-ed25519",
    "Ciphers aes128-gcm@openssh.com,aes256-gcm@openssh.com,aes128-ctr",
};

/* One word for the user's shell, whichever that is, after ssh has replaced each %%. */
static int add_word(struct buf *out, const char *word, struct error *err)
{
    buf_add_str(out, " '");
    for (const char *c = word; *c; c++) {
        if ((unsigned char)*c < ' ')
            return error_set(err, -EINVAL, "ssh's config cannot hold the control character in %s; use another path",
                             word);
        /* Within quotes, a backslash means one thing to sh, and another to fish and to ssh's own parser. */
        if (*c == '\'' || *c == '\\')
            buf_printf(out, "'\\%c'", *c);
        else if (*c == '%')
            buf_add_str(out, "%%");
        else
            buf_add_char(out, *c);
    }
    buf_add_char(out, '\'');
    return 0;
}

static int add_proxy_command(const struct ssh_block *block, struct buf *out, struct error *err)
{
    buf_add_str(out, "    ProxyCommand");
    int r = add_word(out, block->program, err);
    if (r < 0)
        return r;
    /* Unlike %h, %n keeps its capitals, and no HostName changes it. */
    buf_add_str(out, " " SSH_PROXY_COMMAND " -- '%n'");
    STRV_EACH(variable, block->variables) {
        r = add_word(out, variable, err);
        if (r < 0)
            return r;
    }
    buf_add_char(out, '\n');
    return 0;
}

int ssh_block_render(const struct ssh_block *block, struct buf *out, struct error *err)
{
    buf_printf(out, BEGIN_PREFIX "%s >>>\n", block->suffix);
    buf_printf(out, "# '%s setup ssh' rewrites these lines, and --remove takes them out.\n", block->suffix);
    if (block->made_file)
        buf_add_str(out, MADE_FILE "\n");
    /*
     * Before 9.6, ssh puts any host name into the ProxyCommand as it is, and one may come from a repository's submodule.
     * Only a quote could end the quotes around it, so a name that has one does not match.
     */
    buf_printf(out, "Host *.%s \"!*'*\"\n", block->suffix);
    int r = add_proxy_command(block, out, err);
    if (r < 0)
        return r;
    buf_add_str(out, "    User " SSH_DEFAULT_USER "\n");
    TABLE_EACH(option, fixed_options)
        buf_printf(out, "    %s\n", *option);
    buf_printf(out, "Host *\n" END_PREFIX "%s <<<\n", block->suffix);
    return 0;
}

/* A config in its parts. Without a block, all is `after`. */
struct parts {
    struct slice bom, before, block, after;
};

static struct slice between(const char *start, const char *end)
{
    return (struct slice){ start, (size_t)(end - start) };
}

static int split(struct slice config, const char *suffix, struct parts *ret, struct error *err)
{
    if (memchr(config.data, '\0', config.len))
        return error_set(err, -EINVAL, "it is not text that ssh can read (is it UTF-16?); save it as UTF-8");
    AUTO_FREE char *begin = xasprintf(BEGIN_PREFIX "%s >>>", suffix), *end = xasprintf(END_PREFIX "%s <<<", suffix);
    struct slice text = slice_skip_bom(config);
    const char *start = NULL, *stop = NULL, *text_end = text.data + text.len;
    size_t markers = 0;
    for (struct slice rest = text, line; slice_take_field(&rest, '\n', &line);) {
        bool is_begin = slice_is(slice_trim(line), begin), is_end = slice_is(slice_trim(line), end);
        markers += is_begin || is_end;
        if (is_begin)
            start = line.data;
        if (is_end && start)
            stop = text_end - rest.len;
    }
    if (markers > 0 && (markers != 2 || !stop))
        return error_set(err, -EINVAL,
                         "it must have one line '%s' and then one line '%s', or neither; take out what is left of "
                         "that block",
                         begin, end);
    start = start ?: text.data;
    stop = stop ?: text.data;
    *ret = (struct parts){ between(config.data, text.data), between(text.data, start), between(start, stop),
                           between(stop, text_end) };
    return 0;
}

/* The next line that is neither empty nor a comment, nor in a block of ours. */
static bool take_users_line(struct slice *text, struct slice *ret)
{
    bool is_ours = false;
    for (struct slice line; slice_take_field(text, '\n', &line);) {
        line = slice_trim(line);
        if (slice_take_prefix(&line, BEGIN_PREFIX)) {
            is_ours = true;
        } else if (slice_take_prefix(&line, END_PREFIX)) {
            is_ours = false;
        } else if (!is_ours && line.len > 0 && line.data[0] != '#') {
            *ret = line;
            return true;
        }
    }
    return false;
}

static bool starts_section(struct slice line)
{
    size_t len = 0;
    while (len < line.len && !strchr(" \t=", line.data[len]))
        len++;
    struct slice keyword = { line.data, len };
    return slice_is_nocase(keyword, "Host") || slice_is_nocase(keyword, "Match");
}

/* An editor adds its hosts at the very top. Without our `Host *`, the options below us would then be the last one's. */
static bool needs_host_line(struct parts parts)
{
    struct slice line;
    if (!take_users_line(&parts.after, &line) || starts_section(line))
        return false;
    while (take_users_line(&parts.before, &line))
        if (starts_section(line))
            return true;
    return false;
}

/* With the line ends that the config's first line has. */
static void add_lines(struct buf *out, struct slice lines, struct slice config)
{
    const char *newline = memchr(config.data, '\n', config.len);
    bool is_crlf = newline && newline > config.data && newline[-1] == '\r';
    for (struct slice line; slice_take_field(&lines, '\n', &line);)
        buf_printf(out, "%.*s%s", SLICE_ARGS(line), is_crlf ? "\r\n" : "\n");
}

static void add_slice(struct buf *out, struct slice bytes)
{
    buf_add(out, bytes.data, bytes.len);
}

static void add_without_block(struct buf *out, const struct parts *parts, struct slice config)
{
    add_slice(out, parts->before);
    if (needs_host_line(*parts))
        add_lines(out, slice_of("Host *"), config);
    add_slice(out, parts->after);
}

int ssh_block_add(struct slice config, const struct ssh_block *block, struct buf *out, struct error *err)
{
    struct parts parts;
    int r = split(config, block->suffix, &parts, err);
    if (r < 0)
        return r;
    AUTO_BUF struct buf lines = { 0 };
    r = ssh_block_render(block, &lines, err);
    if (r < 0)
        return r;

    add_slice(out, parts.bom);
    /* The block stays where it is unless an option has been put above it. */
    struct slice above = parts.before, option;
    if (!take_users_line(&above, &option)) {
        add_slice(out, parts.before);
        parts.before.len = 0;
    }
    add_lines(out, buf_slice(&lines), config);
    add_without_block(out, &parts, config);
    return 0;
}

int ssh_block_remove(struct slice config, const char *suffix, struct buf *out, struct error *err)
{
    struct parts parts;
    int r = split(config, suffix, &parts, err);
    if (r < 0)
        return r;
    add_slice(out, parts.bom);
    add_without_block(out, &parts, config);
    return 0;
}

bool ssh_block_made_file(struct slice config)
{
    return memmem(config.data, config.len, MADE_FILE, strlen(MADE_FILE)) != NULL;
}

#include "cli/other_names.h"

#include <stdio.h>

#include "base/alloc.h"
#include "cli/commands.h"

/* The client passes on its whole command line, with its own options in front of "sandbox". */
static int plugin_main(const struct command *root, char **words)
{
    if (streq(*words, "docker-cli-plugin-metadata")) {
        puts("{\"SchemaVersion\": \"0.1.0\", \"Vendor\": \"kitbox\", \"Version\": \"" KITBOX_VERSION "\", "
             "\"ShortDescription\": \"Run agents in sandboxes\"}");
        return 0;
    }
    /* --config has done its work: it may be how the client found us. */
    while (*words && (after_prefix(*words, "--config=") || (streq(*words, "--config") && words[1])))
        words += streq(*words, "--config") ? 2 : 1;
    if (*words && **words == '-' && !streq(*words, "--help")) {
        notice("docker's option %s has no meaning here: sandboxes run on this machine, without an engine", *words);
        return EXIT_FAILED;
    }
    /* `docker help sandbox run` */
    bool help = streq(*words, "help") && streq(words[1], "sandbox");
    if (help)
        words[1] = words[0];
    words += help || streq(*words, "sandbox");
    struct command plugin = *root;
    plugin.name = DOCKER_PLUGIN_NAME;
    return command_main(&plugin, words);
}

static int sbx_main(const struct command *root, char **words)
{
    static const struct command *const own[] = { &command_sbx_policy, &command_sbx_prune, &command_sbx_reset };
    size_t count = 0;
    while (root->subcommands[count])
        count++;
    AUTO_FREE const struct command **commands = xcalloc(count + ARRAY_LEN(own) + 1, sizeof(void *));
    struct command sbx = { .name = "sbx", .summary = root->summary, .subcommands = commands };
    size_t added = 0;
    for (size_t i = 0; i < count; i++) {
        bool is_replaced = false;
        TABLE_EACH(command, own)
            is_replaced |= streq((*command)->name, root->subcommands[i]->name);
        if (!is_replaced)
            commands[added++] = root->subcommands[i];
    }
    TABLE_EACH(command, own)
        commands[added++] = *command;
    return command_main(&sbx, words);
}

int other_names_main(const struct command *root, char **argv)
{
    const char *name = basename(argv[0]);
    if (streq(name, "docker-sandbox"))
        return plugin_main(root, argv + 1);
    return streq(name, "sbx") ? sbx_main(root, argv + 1) : command_main(root, argv + 1);
}

#include <stdio.h>

#include "base/dirs.h"
#include "caps/skills.h"
#include "cli/commands.h"
#include "store/paths.h"

static int run(UNUSED const struct args *args, struct error *err)
{
    AUTO_CLOSE int dir = dir_open(DIR_DATA, SKILLS_FOLDER, err);
    if (dir < 0)
        return dir;
    AUTO_FREE char *store = skills_store(NULL);
    puts(store);
    return 0;
}

const struct command command_skills = {
    .name = "skills",
    .summary = "Print the folder of the skills that you share with agents",
    .details = "Put each skill in a folder there: cp -r my-skill \"$(kitbox skills)\". A sandbox whose Kits ask for\n"
               "agent-skills@1 sees them from its next start, as far as its --skills allows.",
    .run = run,
};

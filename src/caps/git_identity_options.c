/* The option that gives a sandbox a git identity, or withholds the host's. */
#include "base/text.h"
#include "caps/git_identity.h"

static int choose_identity(const struct option_use *use, struct settings *settings, struct error *err)
{
    const char *given = use->value;
    struct git_identity *identity = &settings->git_identity;
    text_replace(&identity->name, NULL);
    text_replace(&identity->email, NULL);
    identity->is_withheld = streq(given, "off");
    if (identity->is_withheld)
        return 0;

    struct slice text = slice_trim(slice_of(given));
    const char *open = strrchr(given, '<');
    if (open && text.data[text.len - 1] == '>' && text_is_utf8(text)) {
        identity->name = slice_dup(slice_trim((struct slice){ given, (size_t)(open - given) }));
        identity->email = xstrndup(open + 1, (size_t)(text.data + text.len - open - 2));
    }
    if (!git_identity_is_complete(identity))
        return error_set(err, -EINVAL, "--git-identity is 'NAME <EMAIL>' or off, not '%s'", given);
    identity->is_chosen = true;
    return 0;
}

static bool has_same_identity(UNUSED const struct option_use *use, const struct settings *given,
                              const struct sandbox *existing)
{
    const struct git_identity *asked = &given->git_identity, *stored = &existing->settings.git_identity;
    if (!git_identity_is_given(existing))
        return asked->is_withheld;
    return streq(asked->name, stored->name) && streq(asked->email, stored->email);
}

/* It is kept even while no Kit asks for an identity, since one may later. */
static void keep_off(const struct settings *given, struct settings *settings)
{
    if (!given->git_identity.is_withheld)
        return;
    settings->git_identity.is_withheld = true;
    text_replace(&settings->git_identity.name, NULL);
    text_replace(&settings->git_identity.email, NULL);
}

const struct option git_identity_options[] = {
    { "git-identity", 0, "'NAME <EMAIL>'", "Commit under this identity; off withholds the host's from Kits that ask",
      .operations = FOR_ALL, .section = SECTION_IDENTITY, .apply = choose_identity, .reuse = REUSE_MUST_AGREE,
      .agrees = has_same_identity, .keep = keep_off },
    { 0 },
};

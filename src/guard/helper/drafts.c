#include "guard/helper/drafts.h"

#include "base/alloc.h"
#include "guard/helper/layers.h"

enum {
    MAX_DRAFTS = 1024
};

static struct draft *drafts;
static size_t count;

static bool holds_lock(const struct draft *draft)
{
    struct stat ours, named;
    return draft->host_lock >= 0 && fstat(draft->host_lock, &ours) == 0 &&
           layer_stat(LAYER_HOST, draft->path, &named) == 0 && ours.st_ino == named.st_ino;
}

struct draft *draft_find(const char *path)
{
    struct draft *draft = drafts;
    while (draft && !streq(draft->path, path))
        draft = draft->next;
    if (!draft || draft->host_lock < 0 || holds_lock(draft))
        return draft;
    draft_end(draft);
    return NULL;
}

int draft_begin(const char *path, bool is_lock, mode_t mode, struct draft **ret)
{
    if (count == MAX_DRAFTS)
        return -ENFILE;
    AUTO_CLOSE int file = store_new_file(mode);
    struct stat st;
    if (file < 0 || fstat(file, &st) < 0)
        return file < 0 ? file : negative_errno();
    int lock = is_lock ? layer_open(LAYER_HOST, path, O_WRONLY | O_CREAT | O_EXCL, 0600) : -1;
    if (is_lock && lock < 0)
        return lock;
    *ret = xmalloc(sizeof **ret);
    **ret = (struct draft){ drafts, xstrdup(path), take_fd(&file), lock, st.st_ino };
    drafts = *ret;
    count++;
    return 0;
}

void draft_end(struct draft *draft)
{
    AUTO_PLACE(place);
    if (holds_lock(draft) && place_open(LAYER_HOST, draft->path, &place) == 0)
        unlinkat(place.folder, place.name, 0);
    place_close(&place);
    struct draft **link = &drafts;
    while (*link != draft)
        link = &(*link)->next;
    *link = draft->next;
    count--;
    close_fd(&draft->file);
    close_fd(&draft->host_lock);
    free(draft->path);
    free(draft);
}

void drafts_end_all(void)
{
    while (drafts)
        draft_end(drafts);
}

void drafts_list(const char *folder, struct strv *names)
{
    for (const struct draft *draft = drafts; draft; draft = draft->next) {
        const char *rest = after_prefix(draft->path, folder);
        if (rest && rest[0] == '/' && !strchr(rest + 1, '/'))
            strv_add(names, rest + 1);
    }
}

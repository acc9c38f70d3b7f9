#include "base/account.h"

#include "base/alloc.h"

/* The columns that /etc/passwd and /etc/group share, then each one's own. */
enum {
    NAME = 0,
    ID = 2,
    USER_GID = 3,
    USER_HOME = 5,
    USER_SHELL = 6,
    GROUP_MEMBERS = 3,
    COLUMNS = 7
};

struct row {
    struct slice column[COLUMNS];
    uint32_t id;
};

void account_free(struct account *account)
{
    free(account->name);
    free(account->home);
    free(account->shell);
    *account = (struct account){ 0 };
}

static bool parse_id(struct slice text, uint32_t *ret)
{
    uint64_t id;
    if (!slice_to_uint(text, UINT32_MAX - 1, &id))
        return false;
    *ret = (uint32_t)id;
    return true;
}

static bool is_number(struct slice text)
{
    for (size_t i = 0; i < text.len; i++)
        if (text.data[i] < '0' || text.data[i] > '9')
            return false;
    return text.len > 0;
}

/* Comments and malformed rows are passed over. */
static bool take_row(struct slice *file, struct row *ret)
{
    for (struct slice line; slice_take_field(file, '\n', &line);) {
        *ret = (struct row){ 0 };
        line = slice_trim(line);
        for (size_t i = 0; i < COLUMNS; i++)
            slice_take_field(&line, ':', &ret->column[i]);
        if (ret->column[NAME].len > 0 && ret->column[NAME].data[0] != '#' && parse_id(ret->column[ID], &ret->id))
            return true;
    }
    return false;
}

static bool find_user(struct slice passwd, const char *user, struct account *account)
{
    bool numeric = is_number(slice_of(user));
    if (numeric && !parse_id(slice_of(user), &account->uid))
        return false;
    for (struct row row; take_row(&passwd, &row);) {
        struct slice home = row.column[USER_HOME];
        if ((numeric ? row.id == account->uid : slice_is(row.column[NAME], user)) && home.len > 0 &&
            home.data[0] == '/' && parse_id(row.column[USER_GID], &account->gid)) {
            account->uid = row.id;
            account->name = slice_dup(row.column[NAME]);
            account->home = slice_dup(home);
            account->shell = row.column[USER_SHELL].len > 0 ? slice_dup(row.column[USER_SHELL]) : NULL;
            return true;
        }
    }
    if (numeric)
        account->home = xstrdup("/");
    return numeric;
}

static bool find_group(struct slice group, const char *name, uint32_t *ret)
{
    if (is_number(slice_of(name)))
        return parse_id(slice_of(name), ret);
    for (struct row row; take_row(&group, &row);) {
        if (slice_is(row.column[NAME], name)) {
            *ret = row.id;
            return true;
        }
    }
    return false;
}

static void add_memberships(struct slice group, struct account *account)
{
    for (struct row row; take_row(&group, &row);)
        for (struct slice member; slice_take_field(&row.column[GROUP_MEMBERS], ',', &member);)
            if (slice_is(member, account->name) && account->group_count < ACCOUNT_MAX_GROUPS)
                account->groups[account->group_count++] = row.id;
}

int account_resolve(struct slice passwd, struct slice group, const char *spec, struct account *ret, struct error *err)
{
    AUTO_FREE char *user = xstrndup(spec, strcspn(spec, ":"));
    const char *group_name = spec[strlen(user)] ? spec + strlen(user) + 1 : "";

    AUTO_ACCOUNT struct account account = { 0 };
    if (!find_user(passwd, user, &account))
        return error_set(err, -ENOENT, "the sandbox's /etc/passwd has no user '%s'", user);
    if (*group_name && !find_group(group, group_name, &account.gid))
        return error_set(err, -ENOENT, "the sandbox's /etc/group has no group '%s'", group_name);
    account.groups[account.group_count++] = account.gid;
    if (account.name && !*group_name)
        add_memberships(group, &account);
    *ret = account;
    account = (struct account){ 0 };
    return 0;
}

struct slice account_name_of(struct slice file, uint32_t id)
{
    for (struct row row; take_row(&file, &row);)
        if (row.id == id)
            return row.column[NAME];
    return slice_of("");
}

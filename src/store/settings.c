#include "store/settings.h"

const char *const skills_access_names[] = {
    [SKILLS_OFF] = "off",
    [SKILLS_READ_ONLY] = "readonly",
    [SKILLS_READ_WRITE] = "readwrite",
    NULL,
};

static const struct codec_field workspace_fields[] = {
    { "path", CODEC_TEXT, offsetof(struct workspace, path), .required = true },
    { "readOnly", CODEC_FLAG, offsetof(struct workspace, read_only), .required = true },
    { "repository", CODEC_TEXT, offsetof(struct workspace, repository) },
    { NULL },
};

static const struct codec_field socket_fields[] = {
    { "path", CODEC_TEXT, offsetof(struct shared_socket, path), .required = true },
    { "source", CODEC_TEXT, offsetof(struct shared_socket, source), .required = true },
    { NULL },
};

static const struct codec_field port_fields[] = {
    { "hostIp", CODEC_TEXT, offsetof(struct published_port, host_ip), .required = true },
    { "hostPort", CODEC_NUMBER, offsetof(struct published_port, host_port), .required = true },
    { "sandboxPort", CODEC_NUMBER, offsetof(struct published_port, sandbox_port), .required = true },
    { "protocol", CODEC_TEXT, offsetof(struct published_port, protocol), .required = true },
    { "family", CODEC_TEXT, offsetof(struct published_port, family), .required = true },
    { NULL },
};

static const struct codec_field user_fields[] = {
    { "spec", CODEC_TEXT, offsetof(struct sandbox_user, spec), .required = true },
    { "uid", CODEC_NUMBER, offsetof(struct sandbox_user, uid), .required = true },
    { "gid", CODEC_NUMBER, offsetof(struct sandbox_user, gid), .required = true },
    { "home", CODEC_TEXT, offsetof(struct sandbox_user, home), .required = true },
    { "addAgent", CODEC_FLAG, offsetof(struct sandbox_user, add_agent), .required = true },
    { NULL },
};

static const struct codec_field lock_fields[] = {
    { "lock", CODEC_OBJECT, offsetof(struct followed_lock, lock), .required = true },
    { "path", CODEC_TEXT, offsetof(struct followed_lock, path) },
    { NULL },
};

static const struct codec_field identity_fields[] = {
    { "name", CODEC_TEXT, offsetof(struct git_identity, name), .required = true },
    { "email", CODEC_TEXT, offsetof(struct git_identity, email), .required = true },
    { NULL },
};

#define AT(member) offsetof(struct settings, member)

/* The keys are a stored format, and never change. A row that is added cannot be required. */
static const struct codec_field fields[] = {
    { "workload", CODEC_TEXT, AT(workload), .required = true },
    { "kits", CODEC_TEXTS, AT(kits) },
    { "kitArgs", CODEC_TEXTS, AT(kit_args) },
    { "buildArgs", CODEC_TEXT_MAP, AT(build_args) },
    { "signer", CODEC_OBJECT, AT(signer) },
    { "locked", CODEC_RECORD, AT(locked), .fields = lock_fields },
    { "template", CODEC_TEXT, AT(template) },
    { "rejected", CODEC_TEXTS, AT(rejected) },
    { "agent", CODEC_TEXT, AT(agent), .required = true },
    { "env", CODEC_TEXT_MAP, AT(env), .required = true },
    { "typedEnv", CODEC_TEXTS, AT(typed_env) },
    { "isolation", CODEC_CHOICE, AT(isolation), .required = true, .choices = isolation_names },
    { "emulated", CODEC_FLAG, AT(emulated) },
    { "millicpus", CODEC_OPTIONAL_NUMBER, AT(millicpus) },
    { "memory", CODEC_OPTIONAL_NUMBER, AT(memory_bytes) },
    { "processes", CODEC_OPTIONAL_NUMBER, AT(processes) },
    { "workspaces", CODEC_RECORDS, AT(workspaces), .required = true, .fields = workspace_fields,
      .size = sizeof(struct workspace) },
    { "hide", CODEC_TEXTS, AT(hide) },
    { "private", CODEC_FLAG, AT(is_private) },
    { "noCheckpoint", CODEC_FLAG, AT(no_checkpoint) },
    { "noGuard", CODEC_FLAG, AT(no_guard) },
    { "clone", CODEC_FLAG, AT(clone) },
    { "cloneOrigin", CODEC_TEXT, AT(clone_origin) },
    { "sockets", CODEC_RECORDS, AT(sockets), .fields = socket_fields, .size = sizeof(struct shared_socket) },
    { "offline", CODEC_FLAG, AT(offline), .required = true },
    { "allowPackages", CODEC_OPTIONAL_FLAG, AT(allow_packages) },
    { "ports", CODEC_RECORDS, AT(ports), .fields = port_fields, .size = sizeof(struct published_port) },
    { "unpublished", CODEC_TEXTS, AT(unpublished) },
    { "sshAgent", CODEC_TEXT, AT(ssh.agent) },
    { "sshAgentAtCreate", CODEC_TEXT, AT(ssh.agent_at_create) },
    { "sshKeys", CODEC_TEXTS, AT(ssh.keys) },
    { "sshKnownHosts", CODEC_TEXT, AT(ssh.known_hosts) },
    { "sshConfirm", CODEC_FLAG, AT(ssh.confirm) },
    { "sshUntil", CODEC_OPTIONAL_NUMBER, AT(ssh.until) },
    { "gitIdentity", CODEC_RECORD, AT(git_identity), .fields = identity_fields },
    { "gitIdentity", CODEC_FALSE, AT(git_identity.is_withheld) },
    { "gitIdentityChosen", CODEC_FLAG, AT(git_identity.is_chosen) },
    { "skills", CODEC_CHOICE, AT(skills), .choices = skills_access_names },
    { "skillsDir", CODEC_TEXT, AT(skills_dir) },
    { "ephemeral", CODEC_FLAG, AT(ephemeral) },
    { "anonymous", CODEC_FLAG, AT(anonymous) },
    { "endsWithCommand", CODEC_FLAG, AT(ends_with_command) },
    { "created", CODEC_TEXT, AT(created), .required = true },
    { "generation", CODEC_NUMBER, AT(generation), .required = true },
    { "skipInstall", CODEC_FLAG, AT(skip_install) },
    { "stacked", CODEC_FLAG, AT(is_stacked) },
    { "user", CODEC_RECORD, AT(user), .required = true, .fields = user_fields },
    { "owners", CODEC_TEXT, AT(owners), .required = true },
    { NULL },
};

void settings_free(struct settings *settings)
{
    codec_free(fields, settings);
    *settings = (struct settings){ 0 };
}

struct settings settings_copy(const struct settings *settings)
{
    struct settings copy = { 0 };
    codec_copy(fields, settings, &copy);
    return copy;
}

bool settings_equal(const struct settings *a, const struct settings *b)
{
    AUTO_JSON json_t *first = settings_encode(a), *second = settings_encode(b);
    return json_equal(first, second);
}

json_t *settings_encode(const struct settings *settings)
{
    return codec_encode(fields, settings);
}

int settings_decode(const json_t *stored, struct settings *ret, struct error *err)
{
    struct settings settings = { 0 };
    int r = codec_decode(fields, stored, &settings, err);
    if (r < 0) {
        settings_free(&settings);
        return r;
    }
    *ret = settings;
    return 0;
}

int settings_decode_known(const json_t *stored, struct settings *ret, struct error *err)
{
    AUTO_JSON json_t *known = json_object();
    for (const struct codec_field *field = fields; field->key; field++)
        json_object_set(known, field->key, json_object_get(stored, field->key));
    return settings_decode(known, ret, err);
}

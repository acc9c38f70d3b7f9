/* kitbox-keyring: one request to the Secret Service. It is a program of its own to keep glib out of the rest. */
#include <libsecret/secret.h>

#include "base/env.h"
#include "base/message.h"
#include "base/process.h"
#include "base/secrecy.h"

static const SecretSchema schema = {
    .name = "kitbox.Secret",
    .attributes = { { "item", SECRET_SCHEMA_ATTRIBUTE_STRING } },
};

static int serve(const json_t *request, json_t *reply, struct error *err)
{
    g_autoptr(GError) failure = NULL;
    g_autoptr(SecretService) service = secret_service_get_sync(SECRET_SERVICE_OPEN_SESSION, NULL, &failure);
    if (!service)
        return error_set(err, -ENODEV, "there is no desktop keyring in this session (%s)", failure->message);

    const char *op = json_get_str(request, "op"), *item = json_get_text(request, "item");
    if (streq(op, "store")) {
        if (!secret_password_store_sync(&schema, SECRET_COLLECTION_DEFAULT, json_get_text(request, "label"),
                                        json_get_text(request, "text"), NULL, &failure, "item", item, NULL))
            return error_set(err, -EIO, "the keyring did not take the value: %s",
                             failure ? failure->message : "it stayed locked");
    } else if (streq(op, "clear")) {
        secret_password_clear_sync(&schema, NULL, &failure, "item", item, NULL);
    } else {
        char *text = secret_password_lookup_sync(&schema, NULL, &failure, "item", item, NULL);
        json_object_set_new(reply, "text", json_string(text ?: ""));
        secret_password_free(text);
    }
    return failure ? error_set(err, -EIO, "the keyring failed: %s", failure->message) : 0;
}

int main(void)
{
    env_use(environ);
    secrecy_begin();
    AUTO_JSON json_t *request = NULL, *reply = json_object();
    if (message_receive(HELPER_CHANNEL_FD, &request, NULL) < 0) {
        notice("kitbox-keyring is a helper that kitbox starts by itself");
        return 1;
    }
    /* Without this, glib would start a session bus of its own for a bare X display. */
    unsetenv("DISPLAY");
    AUTO_ERROR struct error err = { 0 };
    int r = serve(request, reply, &err);
    if (r < 0)
        return message_send_result(HELPER_CHANNEL_FD, r, &err) < 0;
    return message_send(HELPER_CHANNEL_FD, reply, NULL) < 0;
}

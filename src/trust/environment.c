#include "trust/environment.h"

#include "trust/variables.h"

void trust_environment(json_t *env)
{
    TRUST_VARIABLES_EACH(variable)
    {
        const char *present = json_get_str(env, variable->name);
        if (!present && variable->value)
            json_object_set_new(env, variable->name, json_string(variable->value));
        else if (present && *present && variable->separator)
            json_object_set_new(env, variable->name,
                                json_sprintf("%s%s%s", variable->value, variable->separator, present));
    }
}

/* What a trigger was asked to do: the parameters of Trigger, checked and with their defaults. */
#pragma once

#include "condition/condition.h"
#include "config/settings.h"

/* Of the administrators together. */
#define MAX_TRIGGERS 256

/* A plain value. */
struct trigger_settings {
    char name[SESSION_NAME_BYTES], session[SESSION_NAME_BYTES]; /* empty if none was given */
    struct condition condition;
    int64_t before_ns, after_ns, cooldown_ns;
};

int trigger_settings_parse(json_object *parameters, struct trigger_settings *ret,
                           struct error *err);

/* Adds the members that trigger_settings_parse() would read back. */
void trigger_settings_describe(const struct trigger_settings *settings, json_object *object);

#include "cli/command.h"

#include "base/suggest.h"

const struct command *const command_table[] = {
    &attach_command,
    &run_command,
    &explain_command,
    &snapshot_command,
    &timeline_command,
    &top_command,
    &report_command,
    &annotate_command,
    &stat_command,
    &web_command,
    &flame_command,
    &diff_command,
    &export_command,
    &mark_command,
    &marks_command,
    &trigger_command,
    &watch_command,
    &list_command,
    &threads_command,
    &stop_command,
    &remove_command,
    &events_command,
    &status_command,
    &doctor_command,
    &metrics_command,
    &push_command,
    &call_command,
    &help_command,
    NULL,
};

int command_find(const char *name, const struct command **ret, struct error *err) {
    struct suggestion suggestion = {.typed = name};
    for (const struct command *const *row = command_table; *row; row++) {
        const char *alias = (*row)->alias ?: (*row)->name;
        if (strcasecmp(name, (*row)->name) == 0 || strcasecmp(name, alias) == 0) {
            *ret = *row;
            return 0;
        }
        suggestion_offer(&suggestion, (*row)->name);
        suggestion_offer(&suggestion, alias);
    }
    error_set(err, ERROR_INVALID, "there is no command '%s'%s", name,
              suggestion.best ? "" : "; 'perfctl help' lists them");
    suggestion_append(&suggestion, "", err);
    return -EINVAL;
}

const struct action *command_action(const struct command *command, const char *word) {
    for (const struct action *action = command->actions; action && action->name; action++)
        if (strcasecmp(word, action->name) == 0 ||
            strcasecmp(word, action->alias ?: action->name) == 0)
            return action;
    return NULL;
}

const struct option_group *command_group(const struct command *command, size_t index) {
    size_t count = 0;
    while (command && count < COMMAND_MAX_GROUPS && command->groups[count])
        count++;
    if (index < count)
        return command->groups[index];
    return index == count ? &general_options : NULL;
}

const struct option_row *command_option_for(const struct command *command, const char *parameter) {
    const struct option_group *group;
    for (size_t i = 0; (group = command_group(command, i)); i++)
        for (const struct option_row *row = group->rows; row->name; row++)
            if (row->parameter && streq(row->parameter, parameter))
                return row;
    return NULL;
}

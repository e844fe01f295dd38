#include "cli/help.h"

#define COMMAND_COLUMNS 12
#define OPTION_COLUMNS 26

static void print_heading(struct screen *screen, const char *title) {
    screen_newline(screen);
    screen_line(screen, STYLE_BOLD, "%s:", title);
}

static void print_group(struct screen *screen, const struct option_group *group) {
    print_heading(screen, group->title);
    for (const struct option_row *row = group->rows; row->name; row++) {
        AUTO(buffer_free) struct buffer label = {};
        if (row->letter)
            buffer_printf(&label, "  -%c, --%s", row->letter, row->name);
        else
            buffer_printf(&label, "      --%s", row->name);
        if (row->value_name)
            buffer_printf(&label, row->implied ? "[=%s]" : " %s", row->value_name);
        AUTO(buffer_free) struct buffer names = {};
        for (size_t i = 0; row->name_at && row->name_at(i); i++)
            buffer_printf(&names, "%s%s", i ? ", " : ": ", row->name_at(i));
        screen_field(screen, buffer_text(&label), OPTION_COLUMNS, STYLE_PLAIN, "%s%s", row->help,
                     buffer_text(&names));
    }
    if (group->note)
        screen_field(screen, "", 2, STYLE_PLAIN, "%s", group->note);
}

static void print_actions(struct screen *screen, const struct action *actions) {
    print_heading(screen, "Actions");
    for (const struct action *action = actions; action->name; action++) {
        AUTO_FREE char *label = xasprintf("  %s %s", action->name, action->operand);
        screen_field(screen, label, OPTION_COLUMNS, STYLE_PLAIN, "%s", action->summary);
    }
}

static void print_examples(struct screen *screen, const struct command *command, size_t most) {
    for (size_t i = 0; i < most && command->examples[i].arguments; i++) {
        const char *arguments = command->examples[i].arguments;
        screen_line(screen, STYLE_PLAIN, "  perfctl %s%s%s", command->name, *arguments ? " " : "",
                    arguments);
        screen_field(screen, "", 6, STYLE_DIM, "%s", command->examples[i].purpose);
    }
}

static void print_overview(struct screen *screen) {
    screen_line(screen, STYLE_PLAIN, "Usage: perfctl COMMAND [OPTIONS] [OPERANDS]");
    screen_line(screen, STYLE_PLAIN, "Records what processes do, and says where their time went.");
    print_heading(screen, "Commands");
    for (const struct command *const *row = command_table; *row; row++) {
        AUTO_FREE char *label = xasprintf("  %s", (*row)->name);
        screen_field(screen, label, COMMAND_COLUMNS, STYLE_PLAIN, "%s", (*row)->summary);
    }
    print_group(screen, &general_options);
    print_heading(screen, "Examples");
    print_examples(screen, &attach_command, 1);
    print_examples(screen, &snapshot_command, 1);
    print_examples(screen, &report_command, 1);
    print_examples(screen, &help_command, 1);
}

void help_print(struct screen *screen, const struct command *command) {
    if (!command) {
        print_overview(screen);
        return;
    }
    screen_line(screen, STYLE_PLAIN, "Usage: perfctl %s [OPTIONS] %s", command->name,
                command->operands ?: "");
    screen_field(screen, "", 0, STYLE_PLAIN, "%s.", command->summary);
    if (command->alias)
        screen_line(screen, STYLE_PLAIN, "Also called '%s'.", command->alias);
    if (command->actions)
        print_actions(screen, command->actions);
    const struct option_group *group;
    for (size_t i = 0; (group = command_group(command, i)); i++)
        print_group(screen, group);
    print_heading(screen, "Examples");
    print_examples(screen, command, COMMAND_MAX_EXAMPLES);
}

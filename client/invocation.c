#include "cli/invocation.h"

#include "base/typed.h"
#include "cli/arguments.h"
#include "cli/help.h"
#include "lib/complete.h"
#include "lib/debug_packages.h"
#include "protocol/client.h"
#include "query/input.h"

struct invocation invocation_make(void) {
    return (struct invocation){
        .parameters = json_object_new_object(),
        .settings = json_object_new_object(),
        .out = screen_open(STDOUT_FILENO),
        .diagnostics = screen_open(STDERR_FILENO),
    };
}

void invocation_free(struct invocation *invocation) {
    vec_free(&invocation->operands);
    vec_free(&invocation->inputs);
    json_object_put(invocation->parameters);
    json_object_put(invocation->settings);
    json_object_put(invocation->reply);
    screen_free(&invocation->out);
    screen_free(&invocation->diagnostics);
    client_free(invocation->client);
    if (invocation->source)
        source_free(invocation->source);
}

static enum exit_status explain(struct invocation *invocation, const struct error *err) {
    struct screen *screen = &invocation->diagnostics;
    const struct option_row *option = command_option_for(invocation->command, err->parameter);
    screen_print(screen, STYLE_HOT, "perfctl: ");
    if (option)
        screen_print(screen, STYLE_PLAIN, "--%s: ", option->name);
    screen_line(screen, STYLE_PLAIN, "%s", err->message);
    switch (err->kind) {
    case ERROR_INVALID:
        return EXIT_USAGE;
    case ERROR_NO_DAEMON:
        return EXIT_NO_DAEMON;
    case ERROR_NO_DATA:
        return EXIT_NO_DATA;
    default:
        return EXIT_FAILED;
    }
}

static int run_once(struct invocation *invocation, struct error *err) {
    const struct command *command = invocation->command;
    int r = command->run(invocation, err);
    if (r < 0 || !invocation->reply)
        return r;
    /* An export is for another program, which should not wait for advice. */
    if (!streq(command->method ?: "", "Export"))
        debug_packages_advise(invocation->reply);
    if (command->show && !json_get(invocation->settings, "json"))
        command->show(invocation, invocation->reply);
    else
        screen_json(&invocation->out, invocation->reply);
    return 0;
}

/* Every failure is told and sets the exit status, but only a missing daemon ends the rest. */
static int run_for_each(struct invocation *invocation, struct error *err) {
    AUTO(typed_list_free) struct typed_list names = {};
    vec_foreach(operand, &invocation->operands) {
        size_t before = names.all.len;
        if (typed_list_parse(*operand, LIST_OF_WORDS, &names, err) < 0)
            return -EINVAL;
        if (names.all.len == before)
            return error_set(err, ERROR_INVALID, "the name of a session is empty");
    }
    int r = 0;
    vec_foreach(name, &names.all) {
        vec_resize(&invocation->operands, 1);
        invocation->operands.items[0] = *name;
        struct error failure = {};
        if (run_once(invocation, &failure) < 0)
            invocation->program_status = (int)explain(invocation, &failure);
        json_object_put(TAKE_PTR(invocation->reply));
        r = r < 0 ? r : screen_flush(&invocation->out, err);
        screen_flush(&invocation->diagnostics, NULL);
        if (failure.kind == ERROR_NO_DAEMON)
            break;
    }
    invocation->operands.len = 0;
    return r;
}

static int perform(struct invocation *invocation, struct error *err) {
    const struct command *command = invocation->command;
    if (json_get(invocation->settings, "version")) {
        screen_line(&invocation->out, STYLE_PLAIN, "perfctl %s", PERFD_VERSION);
        return 0;
    }
    if (json_get(invocation->settings, "help")) {
        help_print(&invocation->out, command);
        return 0;
    }
    if (!command) {
        help_print(&invocation->diagnostics, NULL);
        screen_newline(&invocation->diagnostics);
        return error_set(err, ERROR_INVALID, "a command is needed");
    }
    if (invocation->operands.len > command->max_operands)
        return error_set(err, ERROR_INVALID,
                         "unexpected '%s' (a value with spaces needs quotes); usage: perfctl %s "
                         "[OPTIONS]%s%s",
                         invocation->operands.items[command->max_operands], command->name,
                         command->operands ? " " : "", command->operands ?: "");

    invocation->out.has_full_names = json_get(invocation->settings, "full-names");
    if (command->repeats && invocation->operands.len)
        return run_for_each(invocation, err);
    return run_once(invocation, err);
}

enum exit_status invocation_run(struct invocation *invocation, int argc, char **argv) {
    struct error err = {};
    if (argc > 2 && streq(argv[1], COMPLETE_WORD)) {
        complete(invocation, argv + 2, (size_t)argc - 2);
        return screen_flush(&invocation->out, &err) < 0 ? EXIT_FAILED : EXIT_ANSWERED;
    }
    invocation->argv = argv;
    int r = arguments_parse(argc, argv, invocation, &err);
    if (r >= 0)
        r = perform(invocation, &err);
    if (r >= 0)
        r = screen_flush(&invocation->out, &err);
    /* A reader that leaves early, as `head` does, has had what it wanted. */
    enum exit_status status = r >= 0 || r == -EPIPE ? EXIT_ANSWERED : explain(invocation, &err);
    screen_flush(&invocation->diagnostics, NULL);
    return invocation->program_status ? (enum exit_status)invocation->program_status : status;
}

/* Two passes. Which word is the command depends on which options before it take a value, so the
 * first pass knows the options of every command, and stops at the first other word. The second
 * knows those of that command alone. An option's name must therefore take a value everywhere or
 * nowhere. */
#include "cli/arguments.h"

#include <getopt.h>

#include "base/suggest.h"

#define OPERAND_CODE 1
#define FIRST_LONG_CODE 256

struct syntax {
    VEC(struct option_row) rows;
    VEC(struct option) longs;
    struct buffer letters;
};

static void syntax_free(struct syntax *syntax) {
    vec_free(&syntax->rows);
    vec_free(&syntax->longs);
    buffer_free(&syntax->letters);
}

static void syntax_add(struct syntax *syntax, const struct command *command) {
    const struct option_group *group;
    for (size_t i = 0; (group = command_group(command, i)); i++)
        for (const struct option_row *row = group->rows; row->name; row++) {
            int has_arg = row->implied ? optional_argument : row->type != OPTION_FLAG;
            vec_push(&syntax->longs, (struct option){row->name, has_arg, NULL,
                                                     FIRST_LONG_CODE + (int)syntax->rows.len});
            vec_push(&syntax->rows, *row);
            if (row->letter)
                buffer_printf(&syntax->letters, "%c%s", row->letter,
                              has_arg == required_argument ? ":" : "");
        }
}

/* With a NULL `command`, the options of all of them. */
static struct syntax syntax_begin(const struct command *command) {
    struct syntax syntax = {};
    buffer_put_text(&syntax.letters, "-:");
    for (const struct command *const *row = command_table; *row; row++)
        if (!command || command == *row)
            syntax_add(&syntax, *row);
    vec_push(&syntax.longs, (struct option){});
    optind = 0;
    return syntax;
}

static const struct option_row *syntax_row(const struct syntax *syntax, int code) {
    vec_foreach(row, &syntax->rows)
        if (code == FIRST_LONG_CODE + (row - syntax->rows.items) || (code && code == row->letter))
            return row;
    return NULL;
}

static int refuse_option(const struct syntax *syntax, const struct command *command, int code,
                         const char *word, struct error *err) {
    const struct option_row *row = syntax_row(syntax, optopt);
    if (row && code == ':')
        return error_set(err, ERROR_INVALID, "%s needs a value: --%s %s", word, row->name,
                         row->value_name);
    if (row)
        return error_set(err, ERROR_INVALID, "--%s takes no value", row->name);

    AUTO_FREE char *typed =
        optopt ? xasprintf("-%c", optopt) : xasprintf("%.*s", (int)strcspn(word, "="), word);
    struct suggestion suggestion = {.typed = typed + strspn(typed, "-")};
    vec_foreach(known, &syntax->rows)
        suggestion_offer(&suggestion, known->name);
    error_set(err, ERROR_INVALID, "%s has no option %s", command ? command->name : "perfctl",
              typed);
    suggestion_append(&suggestion, "--", err);
    if (!suggestion.best)
        error_set(err, ERROR_INVALID, "%s; see 'perfctl help%s%s'", err->message,
                  command ? " " : "", command ? command->name : "");
    return -EINVAL;
}

/* An optional value may also be the next word, if that is one of the choices. */
static const char *take_optional_value(const struct option_row *row, int argc, char **argv) {
    for (const char *const *choice = row->choices; optind < argc && choice && *choice; choice++)
        if (strcasecmp(argv[optind], *choice) == 0)
            return argv[optind++];
    return row->implied;
}

/* Returns 1 with an option and its value, or with a NULL row and an operand; 0 after the last
 * option, when the words from `optind` on are operands. */
static int next_argument(struct syntax *syntax, const struct command *command, int argc,
                         char **argv, const struct option_row **ret_row, const char **ret_text,
                         struct error *err) {
    int code = getopt_long(argc, argv, buffer_text(&syntax->letters), syntax->longs.items, NULL);
    if (code < 0)
        return 0;
    const struct option_row *row = syntax_row(syntax, code);
    if (!row && code != OPERAND_CODE)
        return refuse_option(syntax, command, code, argv[optind - 1], err);
    /* getopt takes abbreviations, which a later option could make ambiguous under a script. */
    const char *word = argv[optind - 1 - (row && optarg == argv[optind - 1])];
    if (code >= FIRST_LONG_CODE && !after_prefix(word + 2, row->name)) {
        optopt = 0;
        return refuse_option(syntax, command, code, word, err);
    }
    if (row && optarg == argv[optind - 1] + 2 && streq(optarg - 1, row->name))
        return error_set(err, ERROR_INVALID, "-%s needs two dashes: --%s", row->name, row->name);
    *ret_row = row;
    *ret_text = row && row->implied && !optarg ? take_optional_value(row, argc, argv) : optarg;
    return 1;
}

static int find_command(int argc, char **argv, const struct command **ret, struct error *err) {
    AUTO(syntax_free) struct syntax syntax = syntax_begin(NULL);
    const struct option_row *row = NULL;
    const char *text = NULL;
    int r;
    while ((r = next_argument(&syntax, NULL, argc, argv, &row, &text, err)) > 0)
        if (!row)
            return command_find(text, ret, err);
    return r == 0 && optind < argc ? command_find(argv[optind], ret, err) : r;
}

int arguments_parse(int argc, char **argv, struct invocation *invocation, struct error *err) {
    int r = find_command(argc, argv, &invocation->command, err);
    if (r < 0)
        return r;

    AUTO(syntax_free) struct syntax syntax = syntax_begin(invocation->command);
    AUTO(vec_free) VEC(const char *) words = {};
    const struct option_row *row = NULL, *previous = NULL;
    const char *text = NULL;
    while ((r = next_argument(&syntax, invocation->command, argc, argv, &row, &text, err)) > 0) {
        /* A shell makes `-i *.perfd` one option and many operands. */
        if (!row && words.len && previous && previous->type == OPTION_INPUT &&
            access(text, F_OK) == 0)
            row = previous;
        previous = row;
        if (!row && words.len && invocation->command->program == PROGRAM_FROM_FIRST_OPERAND) {
            optind--;
            break;
        }
        if (!row)
            vec_push(&words, text);
        else if (invocation->command && invocation->command->ask && streq(row->name, "input"))
            vec_push(&invocation->inputs, {text, MAX(words.len, 1) - 1});
        else if (option_store(row, text,
                              row->parameter ? invocation->parameters : invocation->settings,
                              err) < 0)
            return error_set(err, ERROR_INVALID, "--%s: %s", row->name, err->message);
    }
    if (r < 0)
        return r;
    while (optind < argc && !(words.len && invocation->command->program))
        vec_push(&words, argv[optind++]);
    if (optind < argc)
        invocation->program = argv + optind;
    for (size_t i = 1; i < words.len; i++)
        vec_push(&invocation->operands, words.items[i]);
    return 0;
}

/* The command line, and what perfctl prints. */
#include "unit.h"

#include <locale.h>
#include <signal.h>

#include "base/file.h"
#include "base/human.h"
#include "cli/arguments.h"
#include "cli/invocation.h"
#include "lib/destination.h"
#include "lib/running.h"
#include "show/profile.h"
#include "show/quality.h"

/* `line` holds the arguments, separated by bars. Returns the request's parameters or the error. */
static char *parse(const char *line) {
    AUTO_FREE char *copy = xasprintf("perfctl|%s", line);
    AUTO(vec_free) VEC(char *) words = {};
    for (char *rest = copy; rest;)
        vec_push(&words, strsep(&rest, "|"));
    vec_push(&words, NULL);
    AUTO(invocation_free) struct invocation invocation = invocation_make();
    struct error err = {};
    if (arguments_parse((int)words.len - 1, words.items, &invocation, &err) < 0)
        return xstrdup(err.message);
    return xasprintf("%s %s %s", invocation.command->name,
                     invocation.operands.len ? invocation.operands.items[0] : "-",
                     json_format(invocation.parameters));
}

static void options_may_stand_anywhere(void **state) {
    static const char *const lines[] = {
        "report|web|--sort|dso,sym|-g", "--sort|dso|report|--sort| SYM |-g|web",
        "-s|dso, sym|-g|Report|--|web", "report|--sort=dso,sym|-g|callees|web"};
    for (size_t i = 0; i < ARRAY_LEN(lines); i++) {
        AUTO_FREE char *result = parse(lines[i]);
        assert_string_equal(result,
                            "report web {\"sort\":[\"dso\",\"sym\"],\"call_graph\":\"callees\"}");
    }
}

static void values_become_parameters_and_mistakes_get_a_cure(void **state) {
    static const char *const cases[][2] = {
        {"start|7|--for|1s|--max-size|1k",
         "attach 7 {\"for_ns\":1000000000,\"max_size_bytes\":1024}"},
        {"report|--cpu|0,2-4", "report - {\"cpus\":[0,2,3,4]}"},
        {"report|--sym|map<a, b>::f,operator<,g",
         "report - {\"syms\":[\"map<a, b>::f\",\"operator<\",\"g\"]}"},
        {"attach|-e|cpu/event=1,umask=2/,{a,b}:u",
         "attach - {\"events\":[\"cpu/event=1,umask=2/\",\"{a,b}:u\"]}"},
        {"attach|--comm|a,\u00a0b\u200b ,\ufeffWeb\u2009Content\uff0cphp\u2011fpm",
         "attach - {\"comms\":[\"a\",\"b\",\"Web Content\",\"php-fpm\"]}"},
        {"report|--sym|\"a, b\", \u2018c\u2019, foldl'|--sym|\u201cd,e\u201d",
         "report - {\"syms\":[\"a, b\",\"c\",\"foldl'\",\"d\",\"e\"]}"},
        {"report|--comm|a\u200d,\U0001f468\u200d\U0001f3a8",
         "report - {\"comms\":[\"a\",\"\U0001f468\u200d\U0001f3a8\"]}"},
        {"report|--pid|1,\u00a02\u30003", "report - {\"pids\":[1,2,3]}"},
        {"attach|--comm|\u201ca,",
         "--comm: \u201ca has a stray quote; put a pair around each item and commas between items, "
         "or write * for a quote that is part of a name"},
        {"attach|--keep|1M",
         "--keep: in '1M', M could be minutes or months; write m for minutes, or 30d for a month"},
        {"attach|--count|7", "attach 7 {\"count\":[]}"},
        {"attach|--count=faults,cs|-u|root, 12",
         "attach - {\"count\":[\"faults\",\"cs\"],\"uids\":[0,12]}"},
        {"attach|--uid|no such", "--uid: there is no user 'no'"},
        {"run|-F|5|ls|-F|--sort", "run - {\"frequency_hz\":5}"},
        {"stat|-b|CPU|--|ls|-b", "stat - {\"by\":[\"cpu\"]}"},
        {"reprot", "there is no command 'reprot'; did you mean 'report'?"},
        {"report|--childern", "report has no option --childern; did you mean '--children'?"},
        {"--keep|1h|list", "list has no option --keep; see 'perfctl help list'"},
        {"report|--limit", "--limit needs a value: --limit N"},
        {"report|--pid|,", "--pid: the list is empty"},
        {"report|--jobs|0", "--jobs: '0' is not a whole number from 1 to 1024"},
        {"attach|--stacks|dwraf",
         "--stacks: 'dwraf' is not one of dwarf, fp, none; did you mean 'dwarf'?"},
    };
    for (size_t i = 0; i < ARRAY_LEN(cases); i++) {
        AUTO_FREE char *result = parse(cases[i][0]);
        assert_string_equal(result, cases[i][1]);
    }
}

/* The search for the command among the arguments depends on this. */
static void an_option_takes_a_value_in_every_command_or_in_none(void **state) {
    AUTO(vec_free) VEC(struct option_row) rows = {};
    const struct option_group *group;
    for (const struct command *const *command = command_table; *command; command++)
        for (size_t i = 0; (group = command_group(*command, i)); i++)
            for (const struct option_row *row = group->rows; row->name; row++)
                vec_push(&rows, *row);
    vec_foreach(a, &rows)
        vec_foreach(b, &rows)
            if (streq(a->name, b->name) || (a->letter && a->letter == b->letter)) {
                assert_int_equal(a->type == OPTION_FLAG, b->type == OPTION_FLAG);
                assert_int_equal(!a->implied, !b->implied);
            }
}

static void units_carry_when_they_round_up(void **state) {
    assert_string_equal(human_duration(999700000).text, "1.00 s");
    assert_string_equal(human_duration(3599800000000).text, "1h 00m");
    assert_string_equal(human_duration(INT64_MAX).text, "106752d 00h");
    assert_string_equal(human_size(1048575).text, "1.00 MiB");
    assert_string_equal(human_count(-123456789).text, "-123,456,789");
    assert_string_equal(human_percent(1, 1000000).text, "<0.1%");
}

static void symbols_lose_templates_first_and_their_own_name_last(void **state) {
    static const struct {
        const char *name;
        size_t columns;
        const char *expected;
    } cases[] = {
        {"ns::map<pair<int, long>>::find(key const&)", 42,
         "ns::map<pair<int, long>>::find(key const&)"},
        {"ns::map<pair<int, long>>::find(key const&)", 41, "ns::map<pair<...>>::find(key const&)"},
        {"ns::map<pair<int, long>>::find(key const&)", 30, "ns::map<...>::find(key const&)"},
        {"ns::map<pair<int, long>>::find(key const&)", 23, "ns::map<...>::find(...)"},
        {"ns::map<pair<int, long>>::find(key const&)", 12, "...find(...)"},
        {"box<long long>::operator<<(int)", 25, "box<...>::operator<<(int)"},
        {"com.shop.cart.Cart.total", 18, "...cart.Cart.total"},
        {"Cart.total.<locals>.<lambda>:12", 20, "...<lambda>:12"},
        {"App\\Http\\Cart::total", 16, "...Cart::total"},
        {"Shop::ShoppingCart#total", 12, "...total"},
        {"parse_the_request.constprop.0", 12, "parse_the..."},
        {"<Vec<String> as Drop>::drop", 24, "<Vec<...> as Drop>::drop"},
    };
    for (size_t i = 0; i < ARRAY_LEN(cases); i++) {
        AUTO(buffer_free) struct buffer name = {};
        buffer_put_text(&name, cases[i].name);
        shorten_symbol(&name, cases[i].columns);
        assert_string_equal(buffer_text(&name), cases[i].expected);
    }
}

static void assert_table(size_t columns, const char *expected) {
    AUTO(screen_free) struct screen screen = {.columns = columns};
    AUTO(grid_free) struct grid grid = {};
    grid_text_column(&grid, "Name", shorten_end);
    grid_number_column(&grid, "N");
    grid_add(&grid, STYLE_HOT, "日本語日本語");
    grid_add_int(&grid, 1);
    grid_add(&grid, STYLE_PLAIN, "\033c\n");
    grid_add_int(&grid, 22);
    grid_print(&grid, &screen);
    assert_string_equal(buffer_text(&screen.pending), expected);
}

static void tables_align_wide_and_hostile_names_and_cut_only_on_a_terminal(void **state) {
    assert_table(0, "Name           N\n日本語日本語   1\n\\x1bc\\n       22\n");
    assert_table(14, "Name         N\n日本語...    1\n\\x1bc\\n     22\n");
}

static void a_tree_indents_only_where_it_forks(void **state) {
    AUTO_JSON json_object *event = json_tokener_parse(
        "{'tree':[{'depth':0,'sym':'r'},{'depth':1,'sym':'m'},{'depth':2,'sym':'a'},"
        "{'depth':3,'sym':'x'},{'depth':2,'sym':'b'},{'depth':3,'sym':'y'}]}");
    static const char *const labels[] = {"r\n",     "  m\n",   "  |-a\n",
                                         "  | x\n", "  `-b\n", "    y\n"};
    AUTO(screen_free) struct screen screen = {};
    profile_print_tree(&screen, event, false);
    const char *line = buffer_text(&screen.pending);
    size_t column = (size_t)(strstr(line, "Function") - line);
    for (size_t i = 0; i < ARRAY_LEN(labels); i++) {
        line = strchr(line, '\n') + 1;
        assert_non_null(after_prefix(line + column, labels[i]));
    }
}

static void no_kind_of_loss_is_called_complete(void **state) {
    static const char *const cases[][2] = {
        {"{'samples':5}", "complete"},
        {"{'samples':3,'lost_samples':1}", "1 sample lost (25.0%)"},
        {"{'lost_records':2}", "2 task records lost"},
        {"{'throttled':1}", "lower -F"},
        {"{'invalid_chains':1}", "invalid call chain"},
        {"{'unknown_records':1}", "unknown kind"},
        {"{'damaged_blocks':1}", "damaged block"},
        {"{'samples':4,'truncated_stacks':2}", "2 stacks truncated (50.0%)"},
        {"{'unnamed_samples':1}", "without a function"},
        {"{'losses':[{'what':'stacks','cause':'queue full','count':3}]}", "queue full (3)"},
        {"{'gaps':[{'since_usec':0,'until_usec':2000000,'cause':'restart'}]}", "gap of 2.00 s"},
        {"{'unnamed_files':[{'dso':'/x','samples':1,'cause':'stripped'}]}", "stripped"},
        {"{'warnings':['cut short']}", "cut short"},
    };
    for (size_t i = 0; i < ARRAY_LEN(cases); i++) {
        AUTO_JSON json_object *quality = json_tokener_parse(cases[i][0]);
        AUTO(screen_free) struct screen screen = {};
        quality_print(&screen, quality, LABEL_COLUMNS);
        assert_non_null(strstr(buffer_text(&screen.pending), cases[i][1]));
        assert_int_equal(strstr(buffer_text(&screen.pending), "complete") != NULL, i == 0);
    }
}

static void write_export(const char *path, const char *text, bool finishes) {
    AUTO(destination_close) struct destination destination = DESTINATION_NONE;
    assert_int_equal(destination_open(path, &destination, NULL), 0);
    assert_int_equal(file_write_all(destination.fd, text, strlen(text)), 0);
    if (finishes)
        assert_int_equal(destination_commit(&destination, NULL), 0);
}

static void an_unfinished_export_leaves_the_old_file_and_nothing_else(void **state) {
    char directory[] = "/tmp/perfctl-test-XXXXXX";
    assert_non_null(mkdtemp(directory));
    AUTO_FREE char *path = xasprintf("%s/out", directory);
    write_export(path, "old", true);
    write_export(path, "new", false);
    AUTO(buffer_free) struct buffer contents = {};
    assert_int_equal(file_read(AT_FDCWD, path, KIB, &contents), 0);
    assert_string_equal(buffer_text(&contents), "old");
    assert_int_equal(unlink(path), 0);
    assert_int_equal(rmdir(directory), 0);
}

static void add_process(int proc_fd, const char *pid, const char *comm, const char *cgroup) {
    AUTO_CLOSE int fd = file_make_dir(proc_fd, pid);
    AUTO_FREE char *name = xasprintf("%s\n", comm);
    AUTO_FREE char *cgroups = xasprintf("1:name=old:/old.service\n0::%s\n", cgroup);
    assert_int_equal(file_replace(fd, "comm", name, strlen(name)), 0);
    assert_int_equal(file_replace(fd, "cgroup", cgroups, strlen(cgroups)), 0);
}

static void a_word_is_a_running_unit_or_else_a_process_name(void **state) {
    static const char *const cases[][3] = {
        {"web", "{\"units\":[\"web\"]}", "unit web.service; --comm web would add 1 process "},
        {"db@main.service", "{\"units\":[\"db@main.service\"]}", "unit db@main.service."},
        {"worker", "{\"comms\":[\"worker\"]}", "process name"},
        {"inner", "{\"comms\":[\"inner\"]}", "process name"},
        {"a-name-longer-than-comm", "{\"comms\":[\"a-name-longer-than-comm\"]}", "process name"},
        {"wroker", "{}", "the nearest: 'worker'."},
        {"/usr/bin/web", "{}", "the nearest: 'web', 'web.service'."},
        {"old", "{}", "is called 'old'. To wait"},
    };
    char proc[] = "/tmp/perfctl-test-XXXXXX";
    assert_non_null(mkdtemp(proc));
    AUTO_CLOSE int fd = open(proc, O_DIRECTORY | O_CLOEXEC);
    /* No real process has such an id, so none is taken for the caller's. */
    add_process(fd, "5000001", "web", "/system.slice/web.service");
    add_process(fd, "5000002", "worker", "/system.slice/web.service/pool");
    add_process(fd, "5000003", "web", "/user.slice/session-1.scope");
    add_process(fd, "5000004", "inner", "/machine.slice/box.scope/system.slice/inner.service");
    add_process(fd, "5000005", "a-name-longer-t", "/system.slice/system-db.slice/db@main.service");
    for (size_t i = 0; i < ARRAY_LEN(cases); i++) {
        AUTO_JSON json_object *parameters = json_object_new_object();
        AUTO_FREE char *choice = NULL;
        struct error err = {};
        running_add_target(proc, cases[i][0], parameters, &choice, &err);
        assert_string_equal(json_format(parameters), cases[i][1]);
        if (!strstr(choice ?: err.message, cases[i][2]))
            fail_msg("%s: %s", cases[i][0], choice ?: err.message);
    }
    assert_int_equal(file_remove_tree(AT_FDCWD, proc), 0);
}

static enum exit_status run_version_into(int fd) {
    AUTO(invocation_free) struct invocation invocation = invocation_make();
    invocation.out.fd = fd;
    invocation.diagnostics.fd = -1;
    return invocation_run(&invocation, 2, (char *[]){"perfctl", "--version", NULL});
}

static void a_closed_pipe_is_no_error_but_a_full_disk_is(void **state) {
    int ends[2];
    assert_int_equal(pipe(ends), 0);
    close(ends[0]);
    AUTO_CLOSE int abandoned = ends[1];
    AUTO_CLOSE int full = open("/dev/full", O_WRONLY | O_CLOEXEC);
    assert_int_equal(run_version_into(abandoned), 0);
    assert_int_equal(run_version_into(full), 1);
}

int main(void) {
    setlocale(LC_CTYPE, "C.UTF-8");
    signal(SIGPIPE, SIG_IGN);
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(options_may_stand_anywhere),
        cmocka_unit_test(values_become_parameters_and_mistakes_get_a_cure),
        cmocka_unit_test(an_option_takes_a_value_in_every_command_or_in_none),
        cmocka_unit_test(units_carry_when_they_round_up),
        cmocka_unit_test(symbols_lose_templates_first_and_their_own_name_last),
        cmocka_unit_test(tables_align_wide_and_hostile_names_and_cut_only_on_a_terminal),
        cmocka_unit_test(a_tree_indents_only_where_it_forks),
        cmocka_unit_test(no_kind_of_loss_is_called_complete),
        cmocka_unit_test(an_unfinished_export_leaves_the_old_file_and_nothing_else),
        cmocka_unit_test(a_word_is_a_running_unit_or_else_a_process_name),
        cmocka_unit_test(a_closed_pipe_is_no_error_but_a_full_disk_is),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}

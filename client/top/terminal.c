#include "top/terminal.h"

#define NCURSES_WIDECHAR 1
#include <curses.h>
#include <poll.h>
#include <signal.h>

#include "top/page.h"

#define HEADING_ROWS 3
/* With fewer rows than this, all of them go to the table. */
#define FRAMED_ROWS 8
#define ESCAPE_DELAY_MSEC 50
#define HOT_SHARE 0.2

enum {
    PAIR_HOT = 1,
    PAIR_WARNING
};

struct terminal {
    SCREEN *curses;
    bool has_colour, has_full_names;
};

/* ncurses would catch these two and exit by itself, before a session could be removed. */
static SCREEN *start_curses(void) {
    struct sigaction interrupt, terminate;
    sigaction(SIGINT, NULL, &interrupt);
    sigaction(SIGTERM, NULL, &terminate);
    SCREEN *curses = newterm(NULL, stdout, stdin);
    sigaction(SIGINT, &interrupt, NULL);
    sigaction(SIGTERM, &terminate, NULL);
    return curses;
}

struct terminal *terminal_open(const struct screen *out) {
    SCREEN *curses = out->columns && isatty(STDIN_FILENO) ? start_curses() : NULL;
    if (!curses)
        return NULL;
    struct terminal *terminal = xnew(struct terminal, 1);
    *terminal = (struct terminal){curses, out->has_colour && has_colors(), out->has_full_names};
    if (!tigetstr("cup")) {
        terminal_close(terminal);
        return NULL;
    }
    cbreak();
    noecho();
    keypad(stdscr, true);
    curs_set(0);
    set_escdelay(ESCAPE_DELAY_MSEC);
    if (terminal->has_colour) {
        start_color();
        use_default_colors();
        init_pair(PAIR_HOT, COLOR_RED, -1);
        init_pair(PAIR_WARNING, COLOR_YELLOW, -1);
    }
    return terminal;
}

void terminal_close(struct terminal *terminal) {
    endwin();
    delscreen(terminal->curses);
    free(terminal);
}

static attr_t colour(const struct terminal *terminal, short pair) {
    return terminal->has_colour ? COLOR_PAIR(pair) : A_NORMAL;
}

/* Text is printed here first, which makes it harmless and fits it to the width. */
static struct screen draft(const struct terminal *terminal) {
    return (struct screen){
        .fd = -1, .columns = (size_t)COLS, .has_full_names = terminal->has_full_names};
}

/* Takes the draft's next line, if it has one, for a row. */
static void put_line(struct screen *screen, int row, attr_t attributes) {
    char *line = buffer_text(&screen->pending);
    size_t length = strcspn(line, "\n");
    line[length] = '\0';
    if (length && row < LINES) {
        attrset(attributes);
        mvhline(row, 0, ' ', COLS);
        mvaddnstr(row, 0, line, (int)screen_fitting_bytes(line, (size_t)COLS));
    }
    buffer_consume(&screen->pending, MIN(length + 1, screen->pending.len));
}

static void draw_table(const struct terminal *terminal, struct top *top, int first_row, int rows) {
    struct view *view = top_view(top);
    bool has_titles = rows > 1;
    top->page_rows = (size_t)MAX(rows - has_titles, 1);
    size_t last_page = top->entries.len - MIN(top->page_rows, top->entries.len);
    view->first_shown = MIN(MIN(view->first_shown, view->selected), last_page);
    if (view->selected >= view->first_shown + top->page_rows)
        view->first_shown = view->selected + 1 - top->page_rows;

    AUTO(screen_free) struct screen screen = draft(terminal);
    page_print_table(&screen, top, view->first_shown, top->page_rows);
    put_line(&screen, has_titles ? first_row++ : LINES, A_BOLD | A_UNDERLINE);
    double total = (double)json_get_int(top_event(top), "total", 0);
    for (size_t i = view->first_shown; screen.pending.len; i++) {
        const struct entry *entry = &top->entries.items[i];
        bool is_subject = view->kind == VIEW_CALLS && entry->role == ROLE_ITSELF;
        put_line(
            &screen, first_row++,
            (i == view->selected ? A_REVERSE : A_NORMAL) | (is_subject ? A_BOLD : A_NORMAL) |
                ((double)entry->self > total * HOT_SHARE ? colour(terminal, PAIR_HOT) : A_NORMAL));
    }
}

static void draw_foot(const struct terminal *terminal, const struct top *top, bool is_waiting) {
    AUTO(screen_free) struct screen screen = draft(terminal);
    if (top->is_editing)
        screen_line(&screen, STYLE_PLAIN, "Filter: %s_", buffer_text(&top_view(top)->filter));
    else if (is_waiting)
        screen_line(&screen, STYLE_PLAIN, "Waiting for the answer...  q quit");
    else
        screen_line(&screen, STYLE_PLAIN,
                    "? help  q quit  Enter open  t %s  s sort  / filter  p pause  ←→ time",
                    top_view(top)->kind == VIEW_THREADS ? "functions" : "threads");
    put_line(&screen, LINES - 1, top->is_editing ? A_BOLD : A_DIM);
}

static void draw_page(const struct terminal *terminal, struct top *top, bool is_waiting) {
    AUTO(screen_free) struct screen heading = draft(terminal);
    AUTO(screen_free) struct screen problem = draft(terminal);
    bool is_framed = LINES >= FRAMED_ROWS, has_foot = is_framed || top->is_editing;
    bool has_problem = page_print_problem(&problem, top) && (is_framed || top->problem.message[0]);
    int first_row = is_framed ? HEADING_ROWS + 1 : 0;
    page_print_heading(&heading, top);
    for (int row = 0; row < first_row; row++)
        put_line(&heading, row, row ? A_NORMAL : A_BOLD);
    draw_table(terminal, top, first_row, LINES - first_row - has_problem - has_foot);
    if (has_problem)
        put_line(&problem, MAX(LINES - 1 - has_foot, 0), colour(terminal, PAIR_WARNING));
    if (has_foot)
        draw_foot(terminal, top, is_waiting);
}

void terminal_draw(struct terminal *terminal, struct top *top, bool is_waiting) {
    erase();
    if (top->shows_help) {
        AUTO(screen_free) struct screen help = draft(terminal);
        page_print_help(&help);
        for (int row = 0; help.pending.len; row++)
            put_line(&help, row, row ? A_NORMAL : A_BOLD);
    } else {
        draw_page(terminal, top, is_waiting);
    }
    refresh();
}

int terminal_read_key(struct terminal *terminal, int timeout_msec) {
    static const struct {
        int kind;
        wint_t code;
        int key;
    } keys[] = {
        {KEY_CODE_YES, KEY_UP, PRESS_UP},
        {KEY_CODE_YES, KEY_DOWN, PRESS_DOWN},
        {KEY_CODE_YES, KEY_LEFT, PRESS_LEFT},
        {KEY_CODE_YES, KEY_RIGHT, PRESS_RIGHT},
        {KEY_CODE_YES, KEY_PPAGE, PRESS_PAGE_UP},
        {KEY_CODE_YES, KEY_NPAGE, PRESS_PAGE_DOWN},
        {KEY_CODE_YES, KEY_HOME, PRESS_HOME},
        {KEY_CODE_YES, KEY_END, PRESS_END},
        {KEY_CODE_YES, KEY_ENTER, PRESS_ENTER},
        {KEY_CODE_YES, KEY_BACKSPACE, PRESS_ERASE},
        {KEY_CODE_YES, KEY_RESIZE, TERMINAL_RESIZED},
        {OK, '\n', PRESS_ENTER},
        {OK, '\b', PRESS_ERASE},
        {OK, 0x7f, PRESS_ERASE},
        {OK, '\033', PRESS_ESCAPE},
    };
    wint_t code = 0;
    timeout(timeout_msec);
    int kind = get_wch(&code);
    /* Under nohup no signal tells of it, and every read would fail at once. */
    struct pollfd input = {STDIN_FILENO};
    if (kind == ERR)
        return poll(&input, 1, 0) > 0 ? TERMINAL_GONE : TERMINAL_NO_KEY;
    for (size_t i = 0; i < ARRAY_LEN(keys); i++)
        if (keys[i].kind == kind && keys[i].code == code)
            return keys[i].key;
    return kind == OK ? (int)code : TERMINAL_NO_KEY;
}

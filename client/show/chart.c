#include "show/chart.h"

#include <math.h>
#include <stdio.h>

#include "base/clock.h"

#define ROWS 8
#define LEVELS 8         /* of one row */
#define GUTTER_COLUMNS 7 /* the scale and the axis */
#define PLAIN_COLUMNS 80
#define FEWEST_COLUMNS 8
#define WIDEST_BAR_COLUMNS 8

/* The part of the chart that is drawn side by side. A cell is one character across. */
struct band {
    struct screen *screen;
    const json_object *reply, *columns;
    size_t first, cells, bar_cells;
    int64_t since_usec, cell_usec;
    double top; /* the rate at the top of the scale */
};

size_t chart_columns(const struct screen *screen) {
    size_t width = screen->columns ?: PLAIN_COLUMNS;
    return MAX(width, GUTTER_COLUMNS + 1 + FEWEST_COLUMNS) - GUTTER_COLUMNS - 1;
}

char chart_mark_letter(size_t index, size_t count) {
    size_t first = count - MIN(count, CHART_LETTERED_MARKS);
    return (char)(index < first ? 0 : 'a' + (index - first));
}

struct human chart_rate(double per_second, const char *unit) {
    static const char *const prefixes[] = {"", "k", "M", "G", "T", "P", "E"};
    struct human made;
    double value = streq(unit, "ns") ? per_second / NS_PER_SEC : per_second;
    size_t prefix = 0;
    for (; value >= 999.5 && prefix + 1 < ARRAY_LEN(prefixes); prefix++)
        value /= 1000;
    int decimals = (value > 0 && value < 0.0495) + (value < 9.995) + (value < 99.95);
    snprintf(made.text, sizeof(made.text), "%.*f%s", decimals, value, prefixes[prefix]);
    return made;
}

static double rate_of(const json_object *column, const char *key) {
    return json_object_get_double(json_get(column, key));
}

/* A column of wall time is a pile: blocked, then runnable, then running. These are their tops. */
struct pile {
    double blocked, runnable, running;
};

static struct pile pile_of(const json_object *column) {
    double seconds = fmax(rate_of(column, "recorded_ns"), 1) / NS_PER_SEC;
    double held_up = rate_of(column, "total") / seconds;
    return (struct pile){held_up - rate_of(column, "runnable") / seconds, held_up,
                         held_up + rate_of(column, "running") / seconds};
}

static bool is_wall(const json_object *column) {
    return json_get(column, "blocked");
}

static double choose_top(const json_object *columns) {
    static const double rounds[] = {1, 1.2, 1.6, 2, 2.4, 3.2, 4, 6, 8, 10};
    double highest = 0;
    for (size_t i = 0; i < json_length(columns); i++) {
        const json_object *column = json_at(columns, i);
        highest = fmax(highest, rate_of(column, "highest"));
        highest = fmax(highest, is_wall(column) ? pile_of(column).running : 0);
    }
    highest = highest > 0 ? highest : NS_PER_SEC;
    double power = pow(10, floor(log10(highest)));
    size_t i = 0;
    while (i + 1 < ARRAY_LEN(rounds) && rounds[i] * power < highest)
        i++;
    return rounds[i] * power;
}

static const json_object *column_of(const struct band *band, size_t cell) {
    return json_at(band->columns, band->first + cell / band->bar_cells);
}

/* SIZE_MAX if the time is outside the band. Its very end is inside. */
static size_t cell_at(const struct band *band, int64_t time_usec) {
    int64_t into_usec = time_usec - band->since_usec;
    if (into_usec < 0 || into_usec > (int64_t)band->cells * band->cell_usec)
        return SIZE_MAX;
    return MIN((size_t)(into_usec / band->cell_usec), band->cells - 1);
}

/* Whether any of a list of spans meets a cell. */
static bool meets(const struct band *band, const json_object *spans, size_t cell) {
    int64_t since_usec = band->since_usec + (int64_t)cell * band->cell_usec;
    for (size_t i = 0; i < json_length(spans); i++)
        if (json_get_int(json_at(spans, i), "since_usec", 0) < since_usec + band->cell_usec &&
            json_get_int(json_at(spans, i), "until_usec", 0) > since_usec)
            return true;
    return false;
}

/* Writes `text` from a cell on, or as near as fits, unless something is there or next to it. */
static bool place(char *line, size_t cells, size_t cell, const char *text) {
    size_t length = strlen(text);
    if (cell == SIZE_MAX || length > cells)
        return false;
    cell = MIN(cell, cells - length);
    for (size_t i = cell - (cell > 0); i < MIN(cell + length + 1, cells); i++)
        if (line[i] != ' ')
            return false;
    for (size_t i = 0; i < length; i++)
        line[cell + i] = text[i];
    return true;
}

static char *blank_line(const struct band *band) {
    return xasprintf("%*s", (int)band->cells, "");
}

static void print_labels(const struct band *band, enum style style, char *line) {
    size_t length = strlen(line);
    while (length && line[length - 1] == ' ')
        length--;
    if (length)
        screen_line(band->screen, style, "%*s%.*s", GUTTER_COLUMNS, "", (int)length, line);
}

static void print_peak_numbers(const struct band *band) {
    const json_object *peaks = json_get(band->reply, "peaks");
    AUTO_FREE char *line = blank_line(band);
    for (size_t i = 0; i < json_length(peaks); i++) {
        AUTO_FREE char *number = xasprintf("%zu", i + 1);
        size_t cell = cell_at(band, json_get_int(json_at(peaks, i), "since_usec", 0));
        while (cell < band->cells && !place(line, band->cells, cell, number))
            cell++;
    }
    print_labels(band, STYLE_HOT, line);
}

/* A cell shows the state that is at its middle. The lowest shows any time at all. */
static const char *pile_glyph(const struct band *band, const json_object *column, int row) {
    struct pile pile = pile_of(column);
    double height = (row + 0.5) * band->top / ROWS;
    if (row == 0 && pile.running > 0)
        height = fmin(height, pile.running / 2);
    if (pile.running >= height)
        return pile.blocked >= height ? "█" : pile.runnable >= height ? "▒" : "░";
    return rate_of(column, "highest") >= height ? "·" : " ";
}

static const char *bar_glyph(const struct band *band, const json_object *column, int row) {
    static const char *const blocks[LEVELS + 1] = {" ", "▁", "▂", "▃", "▄", "▅", "▆", "▇", "█"};
    if (is_wall(column))
        return pile_glyph(band, column, row);
    double average = rate_of(column, "average") / band->top * ROWS;
    /* Rounding must not turn some into none. */
    long level = MAX(lround(average * LEVELS), average > 0) - (long)row * LEVELS;
    if (level > 0)
        return blocks[MIN(level, LEVELS)];
    return rate_of(column, "highest") / band->top * ROWS >= row + 0.5 ? "░" : " ";
}

static void print_row(const struct band *band, int row) {
    bool has_scale = (row + 1) % (ROWS / 2) == 0;
    struct human scale =
        chart_rate(band->top * (row + 1) / ROWS, json_get_text(band->reply, "unit", ""));
    screen_print(band->screen, STYLE_DIM, "%*s %s", GUTTER_COLUMNS - 2, has_scale ? scale.text : "",
                 has_scale ? "┤" : "│");
    for (size_t cell = 0; cell < band->cells; cell++) {
        const char *glyph = bar_glyph(band, column_of(band, cell), row);
        bool is_hot = *glyph != ' ' && meets(band, json_get(band->reply, "peaks"), cell);
        screen_print(band->screen, is_hot ? STYLE_HOT : STYLE_PLAIN, "%s", glyph);
    }
    screen_newline(band->screen);
}

static struct tm local_time(int64_t usec) {
    time_t sec = usec / USEC_PER_SEC;
    struct tm parts = {};
    localtime_r(&sec, &parts);
    return parts;
}

static struct human tick_label(int64_t usec, int64_t tick_usec) {
    struct tm parts = local_time(usec);
    bool is_midnight = parts.tm_hour == 0 && parts.tm_min == 0;
    const char *format = tick_usec % (60 * USEC_PER_SEC) ? "%T" : is_midnight ? "%b %d" : "%R";
    struct human made;
    size_t length = strftime(made.text, sizeof(made.text), format, &parts);
    if (tick_usec < USEC_PER_SEC)
        snprintf(made.text + length, sizeof(made.text) - length, ".%d",
                 (int)(usec % USEC_PER_SEC / 100000));
    return made;
}

/* The shortest round time that leaves room for its label. */
static int64_t choose_tick_usec(const struct band *band) {
    static const int64_t tenths[] = {1,     2,     5,     10,     20,     50,    100,
                                     150,   300,   600,   1200,   3000,   6000,  9000,
                                     18000, 36000, 72000, 108000, 216000, 432000};
    for (size_t i = 0; i < ARRAY_LEN(tenths); i++) {
        int64_t label_cells = tenths[i] < 10 ? 13 : tenths[i] < 600 ? 10 : 8;
        if (tenths[i] * 100000 / label_cells >= band->cell_usec)
            return tenths[i] * 100000;
    }
    return (band->cell_usec / (DAY_USEC / 8) + 1) * DAY_USEC;
}

/* The first time from `usec` on at which the local clock shows a multiple of the tick. */
static int64_t next_tick(int64_t usec, int64_t tick_usec) {
    int64_t civil_usec = usec + local_time(usec).tm_gmtoff * USEC_PER_SEC;
    return usec + (tick_usec - civil_usec % tick_usec) % tick_usec;
}

static void print_axis(const struct band *band) {
    const json_object *gaps = json_get(json_get(band->reply, "quality"), "gaps");
    int64_t tick_usec = choose_tick_usec(band);
    AUTO_FREE char *times = blank_line(band);
    screen_print(band->screen, STYLE_DIM, "%*s └", GUTTER_COLUMNS - 2, "0");
    for (size_t cell = 0; cell < band->cells; cell++) {
        int64_t since_usec = band->since_usec + (int64_t)cell * band->cell_usec;
        int64_t usec = next_tick(since_usec, tick_usec);
        bool has_tick = usec < since_usec + band->cell_usec;
        struct human label = tick_label(usec, tick_usec);
        if (has_tick && cell + strlen(label.text) <= band->cells)
            place(times, band->cells, cell, label.text);
        if (meets(band, gaps, cell))
            screen_print(band->screen, STYLE_WARNING, "x");
        else
            screen_print(band->screen, STYLE_DIM, "%s", has_tick ? "┬" : "─");
    }
    screen_newline(band->screen);
    print_labels(band, STYLE_PLAIN, times);
}

static void print_marks(const struct band *band) {
    const json_object *marks = json_get(band->reply, "marks");
    /* One cell more, which chart_columns() leaves for the last mark's letter. */
    AUTO_FREE char *line = xasprintf("%*s", (int)band->cells + 1, "");
    for (size_t i = 0; i < json_length(marks); i++) {
        size_t cell = cell_at(band, json_get_int(json_at(marks, i), "time_usec", 0));
        char letter = chart_mark_letter(i, json_length(marks));
        if (cell == SIZE_MAX)
            continue;
        line[cell] = '^';
        if (letter)
            line[cell + 1] = letter;
    }
    print_labels(band, STYLE_GOOD, line);
}

void chart_print(struct screen *screen, const json_object *reply) {
    const json_object *columns = json_get(reply, "columns");
    size_t count = json_length(columns), room = chart_columns(screen);
    int64_t column_usec = json_get_int(reply, "interval_ns", 0) / NS_PER_USEC;
    if (count == 0 || column_usec < WIDEST_BAR_COLUMNS)
        return;
    struct band band = {screen, reply, columns, .top = choose_top(columns),
                        .bar_cells = CLAMP(room / count, 1, WIDEST_BAR_COLUMNS)};
    while (column_usec % (int64_t)band.bar_cells)
        band.bar_cells--;
    band.cell_usec = column_usec / (int64_t)band.bar_cells;
    tzset();
    for (; band.first < count; band.first += room) {
        int64_t since_usec = json_get_int(json_at(columns, band.first), "since_usec", 0);
        band.since_usec = since_usec - since_usec % column_usec;
        band.cells = MIN(room, count - band.first) * band.bar_cells;
        screen_newline(screen);
        print_peak_numbers(&band);
        for (int row = ROWS - 1; row >= 0; row--)
            print_row(&band, row);
        print_axis(&band);
        print_marks(&band);
    }
}

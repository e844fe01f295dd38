#include <limits.h>
#include <wchar.h>
#include <wctype.h>

#include "base/clock.h"
#include "query/query.h"
#include "top/state.h"

#define MAX_FILTER_BYTES 256
#define MAX_VIEWS 1000

static enum outcome edit_filter(struct top *top, int key) {
    struct buffer *filter = &top_view(top)->filter;
    char bytes[MB_LEN_MAX];
    if (key == PRESS_ENTER || key == PRESS_ESCAPE)
        top->is_editing = false;
    if (key == PRESS_ESCAPE)
        filter->len = 0;
    while (key == PRESS_ERASE && filter->len && (filter->data[--filter->len] & 0xc0) == 0x80)
        continue;
    if (key > 0 && iswprint((wint_t)key) && filter->len < MAX_FILTER_BYTES)
        buffer_put(filter, bytes, wcrtomb(bytes, key, &(mbstate_t){}));
    top_view(top)->selected = 0;
    top_arrange(top);
    return OUTCOME_REDRAW;
}

static enum outcome move(struct top *top, int64_t rows) {
    int64_t selected = (int64_t)top_view(top)->selected + rows;
    top_view(top)->selected = (size_t)MAX(MIN(selected, (int64_t)top->entries.len - 1), 0);
    return OUTCOME_REDRAW;
}

static enum outcome change_view(struct top *top) {
    top_take_reply(top, NULL);
    return OUTCOME_ASK;
}

static enum outcome open_selected(struct top *top) {
    const struct view *view = top_view(top);
    if (view->selected >= top->entries.len || top->views.len == MAX_VIEWS)
        return OUTCOME_REDRAW;
    const struct entry *entry = &top->entries.items[view->selected];
    if (view->kind == VIEW_CALLS && entry->role == ROLE_ITSELF)
        return OUTCOME_REDRAW;
    if (view->kind == VIEW_THREADS)
        vec_push(&top->views, {VIEW_FUNCTIONS, .comm = xstrdup(entry->name), .tid = entry->tid});
    else
        vec_push(&top->views, {VIEW_CALLS, xstrdup(entry->dso), xstrdup(entry->name),
                               view->comm ? xstrdup(view->comm) : NULL, view->tid});
    return change_view(top);
}

static enum outcome go_back(struct top *top) {
    if (TAKE(top_view(top)->filter.len, 0) || top->views.len == 1) {
        top_arrange(top);
        return OUTCOME_REDRAW;
    }
    top_close_view(top);
    return change_view(top);
}

static enum outcome switch_table(struct top *top) {
    bool had_threads = top_view(top)->kind == VIEW_THREADS;
    while (top->views.len)
        top_close_view(top);
    vec_push(&top->views, {had_threads ? VIEW_FUNCTIONS : VIEW_THREADS});
    return change_view(top);
}

static enum outcome switch_frames(struct top *top) {
    const char *now = json_get_text(top->parameters, "frames", frames_mode_names[0]);
    size_t mode = 0;
    while (frames_mode_names[mode + 1] && !streq(frames_mode_names[mode], now))
        mode++;
    json_set_text(top->parameters, "frames", frames_mode_names[mode + 1] ?: frames_mode_names[0]);
    /* The function whose calls are shown may be one that goes. */
    while (top->views.len > 1 && top_view(top)->kind == VIEW_CALLS)
        top_close_view(top);
    return change_view(top);
}

/* The end of what is on the screen. */
static int64_t shown_end_usec(const struct top *top) {
    return top->end_usec
               ?: json_get_int(json_get(top->reply, "window"), "until_usec",
                               top->extent.until_usec);
}

static int64_t extent_usec(const struct top *top) {
    return MAX(top->extent.until_usec - top->extent.since_usec, 1);
}

/* The window as it is, cut to the recording. */
static int64_t shown_length_usec(const struct top *top) {
    return MIN(top->length_usec ?: INT64_MAX, extent_usec(top));
}

static enum outcome resize_window(struct top *top, bool longer) {
    static const int64_t lengths_msec[] = {100,    250,    500,     1000,     2000,
                                           5000,   10000,  30000,   60000,    120000,
                                           300000, 900000, 3600000, 21600000, 86400000};
    int64_t now_usec = longer ? top->length_usec ?: INT64_MAX : shown_length_usec(top);
    int64_t chosen_usec = longer ? 0 : lengths_msec[0] * 1000;
    for (size_t i = 0; i < ARRAY_LEN(lengths_msec); i++) {
        int64_t usec = lengths_msec[i] * 1000;
        if (longer ? usec > now_usec && !chosen_usec : usec < now_usec)
            chosen_usec = usec;
    }
    top->length_usec = chosen_usec;
    return OUTCOME_ASK;
}

static enum outcome step(struct top *top, int direction) {
    /* All of a recording has nothing before it, so the first step takes a part. */
    if (!top->extent.is_live && direction < 0 && shown_length_usec(top) == extent_usec(top))
        return resize_window(top, false);
    int64_t length_usec = shown_length_usec(top);
    int64_t end_usec =
        MAX(shown_end_usec(top) + direction * length_usec, top->extent.since_usec + length_usec);
    top->end_usec = direction > 0 && end_usec >= top->extent.until_usec ? 0 : end_usec;
    return OUTCOME_ASK;
}

static enum outcome press_for_time(struct top *top, int key) {
    switch (key) {
    case ' ':
    case 'p':
        top->end_usec = top->end_usec ? 0 : shown_end_usec(top);
        return OUTCOME_ASK;
    case 'n':
        top->end_usec = 0;
        return OUTCOME_ASK;
    case PRESS_LEFT:
    case '[':
        return step(top, -1);
    case PRESS_RIGHT:
    case ']':
        return step(top, 1);
    case '+':
    case '=':
    case '-':
        return resize_window(top, key != '-');
    default:
        return OUTCOME_REDRAW;
    }
}

static enum outcome press_for_place(struct top *top, int key) {
    switch (key) {
    case PRESS_UP:
    case 'k':
        return move(top, -1);
    case PRESS_DOWN:
    case 'j':
        return move(top, 1);
    case PRESS_PAGE_UP:
        return move(top, -(int64_t)top->page_rows);
    case PRESS_PAGE_DOWN:
        return move(top, (int64_t)top->page_rows);
    case PRESS_HOME:
        return move(top, -INT32_MAX);
    case PRESS_END:
        return move(top, INT32_MAX);
    case PRESS_ENTER:
        return open_selected(top);
    case PRESS_ESCAPE:
    case PRESS_ERASE:
        return go_back(top);
    case '\t':
    case 't':
        return switch_table(top);
    default:
        return press_for_time(top, key);
    }
}

enum outcome top_press(struct top *top, int key) {
    if (TAKE(top->shows_help, false))
        return OUTCOME_REDRAW;
    if (top->is_editing)
        return edit_filter(top, key);
    key = key > 0 ? (int)towlower((wint_t)key) : key;
    switch (key) {
    case 'q':
        return OUTCOME_QUIT;
    case '?':
    case 'h':
        top->shows_help = true;
        return OUTCOME_REDRAW;
    case '/':
        top->is_editing = true;
        return OUTCOME_REDRAW;
    case 'f':
        return switch_frames(top);
    case 's':
        top->order = (top->order + 1) % ORDERS;
        top_arrange(top);
        return OUTCOME_REDRAW;
    default:
        return press_for_place(top, key);
    }
}

/* What `top` shows, and what its keys do to that. Nothing here knows of the terminal or asks
 * anything: a key only says what is now out of date. */
#pragma once

#include "base/buffer.h"
#include "base/error.h"
#include "base/json.h"

/* One line of a table. Its strings belong to the reply. */
struct entry {
    enum {
        ROLE_CALLER,
        ROLE_ITSELF,
        ROLE_CALLEE
    } role;
    const char *name, *dso;
    int64_t pid, tid, self, children;
    const json_object *row; /* of the reply */
};

struct view {
    enum view_kind {
        VIEW_FUNCTIONS,
        VIEW_THREADS,
        VIEW_CALLS
    } kind;
    char *dso, *sym; /* whose calls it shows */
    char *comm;      /* of the one thread that it is about, or NULL */
    int64_t tid;
    struct buffer filter;
    size_t selected, first_shown;
};

enum order {
    ORDER_SELF,
    ORDER_CHILDREN,
    ORDER_NAME,
    ORDERS
};

/* By order, and then NULL. */
extern const char *const order_names[];

/* What there is to ask about. */
struct extent {
    int64_t since_usec, until_usec;
    bool is_live;
};

struct top {
    const char *source_name;
    json_object *parameters; /* the source and the filters */
    VEC(struct view) views;  /* the last is shown, and was opened from the one before */
    enum order order;
    bool is_editing, shows_help;
    size_t page_rows;

    struct extent extent;
    int64_t length_usec;
    int64_t end_usec; /* 0 to follow the recording's end */

    json_object *reply; /* NULL until the shown view has one */
    VEC(struct entry) entries;
    struct error problem; /* of the last question; no message if it was answered */
};

void top_free(struct top *top);

static inline struct view *top_view(const struct top *top) {
    return vec_last(&top->views);
}

/* The parameters of the Report that the shown view needs. */
json_object *top_question(const struct top *top);

/* Takes over its reply, which may be NULL. */
void top_take_reply(struct top *top, json_object *reply);

/* The reply's first event that has samples, or else its first; or NULL. */
const json_object *top_event(const struct top *top);

/* Keys other than characters. */
enum {
    PRESS_UP = -100,
    PRESS_DOWN,
    PRESS_LEFT,
    PRESS_RIGHT,
    PRESS_PAGE_UP,
    PRESS_PAGE_DOWN,
    PRESS_HOME,
    PRESS_END,
    PRESS_ENTER,
    PRESS_ERASE,
    PRESS_ESCAPE,
};

enum outcome {
    OUTCOME_REDRAW,
    OUTCOME_ASK,
    OUTCOME_QUIT
};

enum outcome top_press(struct top *top, int key);

/* Filters and sorts the reply's rows again. */
void top_arrange(struct top *top);

/* Leaves the shown view for the one before. There must be one. */
void top_close_view(struct top *top);

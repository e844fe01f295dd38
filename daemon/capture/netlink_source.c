#include "capture/netlink_source.h"

static struct netlink_source *netlink_of(struct event_source *source) {
    return container_of(source, struct netlink_source, source);
}

static int netlink_open(struct event_source *source, const struct capture_request *request,
                        session_mask session, struct error *err) {
    struct netlink_source *netlink = netlink_of(source);
    if (!netlink->buffer_bytes || TAKE(netlink->has_tried, true))
        return 0;
    int r = netlink->fd = connector_open(netlink->buffer_bytes, &source->context->netlink_failure);
    source->context->tasks->map.hears_notices = r >= 0;
    r = r < 0 ? 0 : source_watch(source->context, netlink->fd, WAKE_TASKS);
    return r < 0 ? error_errno(err, r, "cannot watch the netlink socket") : 0;
}

static void netlink_close(struct event_source *source, session_mask sessions) {
    struct netlink_source *netlink = netlink_of(source);
    if (source->context->open)
        return;
    if (netlink->fd >= 0)
        connector_close(TAKE_FD(netlink->fd));
    netlink->has_tried = false;
    vec_free(&netlink->notices.all);
}

/* The notices that were taken are removed once there is no other up to the horizon. */
static bool look(struct netlink_source *netlink, int64_t horizon_ns) {
    __auto_type all = &netlink->notices.all;
    if (netlink->taken < all->len && all->items[netlink->taken].time_ns <= horizon_ns) {
        netlink->cursor.time_ns = all->items[netlink->taken].time_ns;
        return true;
    }
    all->len -= netlink->taken;
    if (netlink->taken)
        memmove(all->items, all->items + TAKE(netlink->taken, 0), all->len * vec_item_bytes(all));
    return false;
}

static bool take(struct record_cursor *cursor, int64_t horizon_ns) {
    struct netlink_source *netlink = container_of(cursor, struct netlink_source, cursor);
    task_table_notice(netlink->source.context->tasks,
                      &netlink->notices.all.items[netlink->taken++]);
    return look(netlink, horizon_ns);
}

static void netlink_add_cursors(struct event_source *source, struct merge *merge) {
    struct netlink_source *netlink = netlink_of(source);
    if (netlink->fd >= 0)
        connector_read(netlink->fd, &netlink->notices);
    if (TAKE(netlink->notices.overflowed, false))
        task_table_want(source->context->tasks, REPAIR_THREADS);
    if (look(netlink, merge->horizon_ns))
        merge_add(merge, &netlink->cursor, RANK_NOTICES);
}

static void netlink_status(struct event_source *source, session_mask sessions,
                           struct source_status *status, struct warnings *warnings) {
    if (netlink_of(source)->has_tried && netlink_of(source)->fd < 0)
        vec_push(&warnings->all,
                 xasprintf("%s; tasks are followed by the rings' records and by reading /proc",
                           source->context->netlink_failure.message));
}

static void netlink_free(struct event_source *source) {
    free(netlink_of(source));
}

struct event_source *netlink_source_new(size_t buffer_bytes) {
    static const struct event_source_ops ops = {.open = netlink_open,
                                                .close = netlink_close,
                                                .add_cursors = netlink_add_cursors,
                                                .status = netlink_status,
                                                .free = netlink_free};
    struct netlink_source *netlink = xnew(struct netlink_source, 1);
    *netlink = (struct netlink_source){{&ops}, buffer_bytes, .fd = -1, .cursor.take = take};
    return &netlink->source;
}

#include "capture/bpf/bpf_source.h"

static struct bpf_source *bpf_of(struct event_source *source) {
    return container_of(source, struct bpf_source, source);
}

static void bpf_init(struct event_source *source) {
    struct source_context *context = source->context;
    context->wall.is_summed = context->tasks->map.is_copied = true;
    context->chooses_pages = true;
    context->installer =
        (struct probe_installer){probe_install, bpf_map__fd(bpf_of(source)->programs->maps.probes)};
    context->read_thread = sleeper_read;
    context->read_thread_fd = bpf_program__fd(bpf_of(source)->programs->progs.read_sleeper);
}

static void bpf_prepare(struct event_source *source, const struct capture_request *request,
                        struct warnings *warnings) {
    if (request->off_cpu)
        waits_prepare(bpf_of(source), warnings);
}

static void update_settings(struct bpf_source *bpf) {
    outputs_update(bpf);
    counts_update(bpf);
    waits_update(bpf);
    bpf->settings->rules_serial++;
}

static int bpf_open(struct event_source *source, const struct capture_request *request,
                    session_mask session, struct error *err) {
    struct bpf_source *bpf = bpf_of(source);
    members_open(bpf, request->target, session);
    bpf->wall |= request->off_cpu ? session : 0;
    bpf->memory |= request->memory ? session : 0;
    bpf->wall_sampling[__builtin_ctzll(session)] = request->sampling;
    int r = outputs_open(bpf, request, session, err);
    if (r >= 0)
        r = counts_open(bpf, request, session, err);
    if (r >= 0)
        r = programs_attach(bpf, err);
    if (r >= 0)
        update_settings(bpf);
    return r;
}

static void bpf_close(struct event_source *source, session_mask sessions) {
    struct bpf_source *bpf = bpf_of(source);
    bool was_watching = (bpf->wall | bpf->counting) & sessions;
    bpf->wall &= ~sessions;
    bpf->memory &= ~sessions;
    bpf->counting &= ~sessions;
    bpf->counting_tasks &= ~sessions;
    members_close(bpf, sessions);
    update_settings(bpf);
    programs_attach(bpf, NULL);
    if (was_watching) /* which frees the states of the threads that have left */
        waits_list(bpf);
}

/* A thread that has joined needs its state before its first turn is counted. */
static void update_members(struct bpf_source *bpf, bool must_list) {
    if ((members_update(bpf) && bpf->wall | bpf->counting) || must_list)
        waits_list(bpf);
}

static void bpf_poll(struct event_source *source, const struct drain *drain) {
    struct bpf_source *bpf = bpf_of(source);
    update_members(bpf, bpf->wall);
    if (bpf->counting)
        counts_end_interval(bpf);
}

static void bpf_add_cursors(struct event_source *source, struct merge *merge) {
    struct bpf_source *bpf = bpf_of(source);
    ring_buffer__consume(bpf->drain_requests);
    bpf->settings->drain_serial++;
    waits_add_cursor(bpf, merge);
}

static void bpf_settle(struct event_source *source, struct drain *drain) {
    struct bpf_source *bpf = bpf_of(source);
    if (drain->ends_interval && bpf->counting)
        counts_send(bpf);
    drain->counting |= bpf->counting & source->context->live;
    update_members(bpf, false);
}

static void bpf_status(struct event_source *source, session_mask sessions,
                       struct source_status *status, struct warnings *warnings) {
    if (bpf_of(source)->unruled & sessions)
        vec_push(&warnings->all,
                 xasprintf("the kernel tries at most %d selectors, so it passes every task's "
                           "samples on to perfd, which costs more",
                           MAX_RULES / 2));
}

static void bpf_enlist(struct event_source *source, int32_t tid, session_mask sessions) {
    bpf_of(source)->members[tid] = bpf_of(source)->enlisted = lanes_of(sessions);
}

static void bpf_free(struct event_source *source) {
    struct bpf_source *bpf = bpf_of(source);
    programs_free(bpf);
    vec_free(&bpf->listed);
    vec_free(&bpf->unattributed);
    free(bpf);
}

struct event_source *bpf_source_new(struct event_source *perf, struct error *err) {
    static const struct event_source_ops ops = {bpf_init,   bpf_prepare,     bpf_open,   bpf_close,
                                                bpf_poll,   bpf_add_cursors, bpf_settle, bpf_status,
                                                bpf_enlist, bpf_free};
    struct bpf_source *bpf = xnew(struct bpf_source, 1);
    bpf->source.ops = &ops;
    bpf->perf = container_of(perf, struct perf_source, source);
    outputs_init(bpf);
    if (programs_load(bpf, err) >= 0)
        return &bpf->source;
    bpf_free(&bpf->source);
    return NULL;
}

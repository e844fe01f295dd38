/* The event source for BPF: what its files share. The programs are in programs/, and docs/bpf.md
 * gives the design. Its rings and events are streams of the perf source, which drains them. */
#pragma once

#include <bpf/bpf.h>
#include <bpf/libbpf.h>

#include "capture/bpf/programs/abi.h"
/* After the types that it uses. */
#include "capture/bpf/programs.skel.h"
#include "capture/perf/perf_source.h"

struct bpf_source {
    struct event_source source;
    struct perf_source *perf;

    /* loader.c */
    struct programs_bpf *programs;
    struct program_settings *settings;
    uint32_t cpu_count; /* that there can be */
    lane_mask *members;
    struct kernel_root *roots;
    struct bpf_link *listing;
    struct ring_buffer *drain_requests;

    /* members.c */
    lane_mask enlisted; /* a new thread keeps these, although it is in no session */
    session_mask of_rule[MAX_RULES];
    session_mask
        unruled; /* whose selectors found no room, so that every task passes for a member */

    /* outputs.c */
    struct stream_program program;
    session_mask memory;
    struct stream *outputs[MAX_OUTPUTS], *banks[MAX_BANKS]; /* NULL where there is none */

    /* waits.c */
    session_mask wall;
    struct sampling wall_sampling[MAX_LIVE_SESSIONS];
    VEC(struct record_head) listed;
    size_t listed_taken;
    struct record_cursor cursor;

    /* counts.c */
    session_mask counting, counting_tasks; /* the second uses the first bank */
    VEC(uint32_t) unattributed;            /* as each online CPU's program returned it */
};

/* The id by which sessions know the first bank. No stream has it. */
#define TASKS_STREAM UINT32_MAX

static inline lane_mask lanes_of(session_mask sessions) {
    for (unsigned shift = MAX_LIVE_SESSIONS / 2; shift >= LANES; shift /= 2)
        sessions |= sessions >> shift;
    return (lane_mask)sessions;
}

static inline session_mask sessions_of_lanes(lane_mask lanes) {
    return lanes * (UINT64_MAX / UINT8_MAX);
}

/* loader.c: the programs and their maps. */
int programs_load(struct bpf_source *bpf, struct error *err);
void programs_free(struct bpf_source *bpf);

/* Has exactly those programs on their tracepoints that the open sessions need. */
int programs_attach(struct bpf_source *bpf, struct error *err);

/* For a struct probe_installer. */
void probe_install(int map_fd, int32_t pid, const struct probe *probe);

/* Runs an iterator over tasks, and appends what it writes. */
int iterator_read(int link_fd, struct buffer *out);

/* members.c: the kernel's copy of who is in which session. */
void members_open(struct bpf_source *bpf, const struct target *target, session_mask session);
void members_close(struct bpf_source *bpf, session_mask sessions);

/* Copies what has changed in the task table. Returns whether that was more than forks. */
bool members_update(struct bpf_source *bpf);

/* outputs.c: joins streams to the programs, and takes the records of their rings. */
void outputs_init(struct bpf_source *bpf);
int outputs_open(struct bpf_source *bpf, const struct capture_request *request,
                 session_mask session, struct error *err);
void outputs_update(struct bpf_source *bpf);
bool outputs_have_free_banks(const struct bpf_source *bpf, size_t count);

/* The event that a program writes to. It is in the stream's group, and shares its ring. */
int outputs_open_event(const struct cpu_event *cpu_event);

/* Of a ring's next record: its head, and what the program wrote within its first `size_bytes`. */
bool outputs_read_head(struct bpf_source *bpf, const struct cpu_event *cpu_event, size_t size_bytes,
                       struct record_head *ret);
struct cursor outputs_data(const struct cpu_event *cpu_event, size_t size_bytes);

/* Lets the kernel stop copying a thread's stack where the unwinder did. */
void outputs_copy_root(struct bpf_source *bpf, int32_t tid);

/* stack_records.c: from what the programs wrote to a sample. */

/* A stack that is being put together from its parts. All zeroes is empty. */
struct stack_parts {
    struct buffer bytes, probed;
    uint32_t count, probed_count;
};

/* Room for what a sample points to, beside its record and its parts. */
struct sample_room {
    uint64_t registers[PT_REGS_WORDS];
    uint64_t chain[2 * (1 + CHAIN_FRAMES)];
    char title[TITLE_BYTES + 1];
};

struct stack_limits stack_limits_of(const struct sampling *sampling);

/* Each takes a struct stack_record with its data, of any alignment. Nothing is added of a part that
 * is malformed or out of turn. The second is false if the record is malformed. */
void stack_parts_add(struct stack_parts *parts, struct cursor cursor);
bool stack_record_parse(struct cursor cursor, struct stack_parts *parts, enum stack_mode mode,
                        struct sample_room *room, struct sample_message *ret);

/* A read_thread_fn, for the program `read_sleeper`. */
struct thread_reading sleeper_read(int program_fd, const struct stack_request *request,
                                   struct outside_stack *ret);

/* waits.c: from the programs' sums and kept waits to wall time. */
void waits_prepare(struct bpf_source *bpf, struct warnings *warnings);
void waits_update(struct bpf_source *bpf);

/* Gives every watched thread its state in the kernel, and fetches the sums of each. */
void waits_list(struct bpf_source *bpf);
void waits_add_cursor(struct bpf_source *bpf, struct merge *merge);

/* Returns a reference to the stack that the record's own is to fill, or NULL. */
struct shared_stack *waits_take(struct bpf_source *bpf, const struct record_head *head);

/* The most that any of the sessions asks of the stacks of waits. */
enum stack_mode waits_stack_mode(const struct bpf_source *bpf, session_mask sessions);

/* counts.c: the sums by CPU and thread. */
int counts_open(struct bpf_source *bpf, const struct capture_request *request, session_mask session,
                struct error *err);
void counts_update(struct bpf_source *bpf);

/* The first ends an interval in the kernel, and the second sends it. */
void counts_end_interval(struct bpf_source *bpf);
void counts_send(struct bpf_source *bpf);

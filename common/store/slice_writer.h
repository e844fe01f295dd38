/* Encodes one slice. Everything is gathered in memory until it is turned into the bytes that extend
 * the slice's file; the file itself is the caller's business. A writer belongs to one thread. */
#pragma once

#include "store/block_file.h"
#include "store/context.h"
#include "store/holdings.h"
#include "store/layout.h"
#include "store/samples.h"
#include "store/spans.h"
#include "store/totals.h"

struct slice_start {
    struct slice_name name;
    int64_t wall_offset_ns;
    const char *boot_id;
    /* Why the time before it was not recorded; empty if it was, and NULL if that is not known. */
    const char *gap_cause;
    /* It follows its predecessor without a break, and gets the samples that were waiting then. */
    bool continues;
};

struct slice_writer;

struct slice_writer *slice_writer_new(const struct slice_start *start);
void slice_writer_free(struct slice_writer *writer);

/* Each returns the id of its argument in this slice; equal arguments get the same one. Frames name
 * their modules by these ids. */
uint32_t slice_writer_event(struct slice_writer *writer, const char *name, const char *unit);
uint32_t slice_writer_counter(struct slice_writer *writer, const struct counter *counter);
uint32_t slice_writer_module(struct slice_writer *writer, const struct module *module);
uint32_t slice_writer_task(struct slice_writer *writer, const struct task *task);
uint32_t slice_writer_stack(struct slice_writer *writer, const struct unwind_frame *frames,
                            size_t count, bool truncated);

/* The stack that is `parent` and then one more frame. */
uint32_t slice_writer_call(struct slice_writer *writer, uint32_t parent, struct unwind_frame frame);

/* `cpu` is at most STORE_NO_CPU. */
void slice_writer_sample(struct slice_writer *writer, uint32_t cpu,
                         const struct stored_sample *sample);

/* Says that the slice has wall time, even if it comes to have no span. Without
 * `has_wakers` it has no wakers or causes, and the time from a wake-up to running is blocked. */
void slice_writer_begin_wall(struct slice_writer *writer, bool has_wakers);
void slice_writer_span(struct slice_writer *writer, uint32_t cpu, const struct stored_span *span);

/* Ends a wait that was stored in pieces, in this slice or in earlier ones. The waker may be
 * unknown. */
void slice_writer_wakeup(struct slice_writer *writer, int32_t tid, int64_t began_usec,
                         int64_t woken_usec, const struct stored_waker *waker);

void slice_writer_places(struct slice_writer *writer, const struct cpu_place *places, size_t count);
void slice_writer_count(struct slice_writer *writer, uint32_t cpu,
                        const struct stored_count *count);

/* The counts added since the last call are those of this interval, which may have none. It may
 * begin before the slice does, by no more than the slice's late_usec. Encoding leaves out the
 * counts of an interval that has not ended. */
void slice_writer_end_interval(struct slice_writer *writer, int64_t since_usec, int64_t until_usec);

/* A `tid` of 0 is the whole process. */
void slice_writer_exit(struct slice_writer *writer, int64_t time_usec, int32_t pid, int32_t tid);
void slice_writer_loss(struct slice_writer *writer, int64_t time_usec, enum loss_kind kind,
                       uint64_t count, const char *cause);

/* A reading's last instant, and a death's, must lie in the slice. Times are kept in microseconds,
 * and sizes in KiB. */
void slice_writer_reading(struct slice_writer *writer, const struct context_reading *reading);
void slice_writer_death(struct slice_writer *writer, const struct death *death);

/* The size's own `process` is ignored. */
void slice_writer_size(struct slice_writer *writer, const struct task *process,
                       const struct process_size *size);

/* Says that the slice has the holdings of these events, a bit for each, even if it comes to have no
 * row. Without any it does nothing. */
void slice_writer_begin_holdings(struct slice_writer *writer, unsigned events);
void slice_writer_holding(struct slice_writer *writer, const struct stored_holding *row);
void slice_writer_holding_gap(struct slice_writer *writer, const struct holding_gap *gap);

/* The session had no task from `since_usec` to `until_usec`. */
void slice_writer_vacant(struct slice_writer *writer, int64_t since_usec, int64_t until_usec);

/* That time was not recorded, or with `partial` only some of it was. It may begin before the slice
 * does, by no more than the slice's late_usec. */
void slice_writer_gap(struct slice_writer *writer, int64_t since_usec, int64_t until_usec,
                      bool partial, const char *cause);

/* These two append their blocks at once, after the definitions so far. The first is for a writer
 * that is given no stacks otherwise, and returns what stacks_pack() does. The steps of the totals
 * count from `origin_usec`. */
uint32_t *slice_writer_pack_stacks(struct slice_writer *writer, enum block_kind kind,
                                   const struct stacks *stacks, struct buffer *out);
void slice_writer_totals(struct slice_writer *writer, enum block_kind kind, int64_t origin_usec,
                         const struct stored_totals *totals, struct buffer *out);

/* Says that the slice was made from one that had this many damaged blocks. */
void slice_writer_damage(struct slice_writer *writer, unsigned blocks);

/* Stores a segment that reads as damaged, in place of one of that other slice which was. */
void slice_writer_damaged_entry(struct slice_writer *writer, const struct block_entry *entry);

struct slice_load {
    bool unwritten; /* there is something to encode */
    uint64_t unwritten_samples;
    size_t definitions; /* what the writer's memory grows with */
};

struct slice_load slice_writer_load(const struct slice_writer *writer);

/* Appends the bytes that extend the file by what has been gathered. They say that the slice covers
 * the time up to `covered_usec`, and that no sample from before `complete_usec` is still to come.
 */
void slice_writer_encode(struct slice_writer *writer, int64_t covered_usec, int64_t complete_usec,
                         struct buffer *out);

/* Appends only the definitions and the data, to free memory. It vouches for no time. */
void slice_writer_encode_data(struct slice_writer *writer, struct buffer *out);

/* As slice_writer_encode(), and then the index. Once `out` is written, `header` must be written
 * over the start of the file. The writer can then only be freed. */
void slice_writer_finish(struct slice_writer *writer, int64_t covered_usec, int64_t complete_usec,
                         struct buffer *out, struct buffer *header);

/* The same for a caller that has all the bytes so far in `file`, which this makes whole. */
void slice_writer_finish_file(struct slice_writer *writer, int64_t covered_usec,
                              int64_t complete_usec, struct buffer *file);

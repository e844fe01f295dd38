#include "query/sources/stored_coverage.h"

#define UNEXPLAINED_GAP "the recording of this time is missing"
#define LOST_GAP "the files with the recording of this time were deleted"
#define SET_BACK_GAP "the clock was set back, so what follows was recorded earlier"
#define WAITING_GAP "some samples of this time were still waiting for a file to be read"

void coverage_add_lost(struct coverage *coverage, int64_t since_usec, int64_t until_usec) {
    metadata_add_gap(coverage->metadata, since_usec, until_usec, LOST_GAP);
    coverage->end_usec = until_usec;
}

static const char *cause_before(const struct slice *slice) {
    const char *cause = slice->catalog.gap_cause;
    return cause && cause[0] ? cause : UNEXPLAINED_GAP;
}

static void hand_over_waiting(struct coverage *coverage, const struct slice *slice) {
    const struct catalog *catalog = &slice->catalog;
    size_t kept = 0;
    vec_foreach(waiting, &coverage->waiting) {
        if (!catalog->continues || waiting->sequence + 1 != slice->name.sequence ||
            waiting->until_usec != slice->name.start_usec)
            coverage->waiting.items[kept++] = *waiting;
    }
    coverage->waiting.len = kept;
    if (catalog->complete_usec < catalog->covered_usec)
        vec_push(&coverage->waiting, {slice_last_sequence(&slice->name), catalog->complete_usec,
                                      catalog->covered_usec});
}

void coverage_add_slice(struct coverage *coverage, const struct slice *slice) {
    struct metadata *metadata = coverage->metadata;
    /* Not even its start was written, so the slice after it has to say why. */
    if (slice_is_blank(slice) && coverage->end_usec) {
        hand_over_waiting(coverage, slice);
        return;
    }
    const char *cause =
        slice->name.sequence < coverage->sequence ? SET_BACK_GAP : cause_before(slice);
    metadata_add_gap(metadata, coverage->end_usec, slice->name.start_usec,
                     coverage->after_deleted ? DELETED_GAP : cause);
    if (MAX(slice->name.start_usec, metadata->since_usec) + USEC_PER_SEC <
        MIN(MIN(coverage->end_usec, slice->catalog.covered_usec), metadata->until_usec))
        metadata_warn(metadata,
                      "the clock was set back, so part of this window was recorded twice");
    coverage->sequence = slice->name.sequence;
    coverage->end_usec = MAX(coverage->end_usec, slice->end_usec);

    vec_foreach(gap, &slice->catalog.gaps) {
        if (gap->partial)
            metadata_add_partial_gap(metadata, gap->since_usec, gap->until_usec, gap->cause);
        else
            metadata_add_gap(metadata, gap->since_usec, gap->until_usec, gap->cause);
    }
    hand_over_waiting(coverage, slice);
}

void coverage_finish(struct coverage *coverage, const struct slice *next, const char *tail_cause) {
    const char *cause = next ? cause_before(next) : tail_cause ?: UNEXPLAINED_GAP;
    metadata_add_gap(coverage->metadata, coverage->end_usec, INT64_MAX,
                     coverage->after_deleted && !tail_cause ? DELETED_GAP : cause);
    vec_foreach(waiting, &coverage->waiting)
        metadata_add_partial_gap(coverage->metadata, waiting->since_usec, waiting->until_usec,
                                 WAITING_GAP);
    vec_free(&coverage->waiting);
}

/* Spans of every scale are tried against their two flanks, with running sums. The best one cuts
 * the series in three, and each part is searched on its own: so a spike is found on a plateau or
 * at the bottom of a day's curve, and is not found again as part of something longer. */
#include "analysis/peaks.h"

#include <math.h>

/* Chance lifts a span above a score of z less than once in e^(z^2 / 2) times. The least score grows
 * with the steps, so that it does so in fewer than one series in a thousand. */
#define LEAST_SCORE 5.5
#define SCORE_MARGIN 8
#define SHORTEST_FLANK_STEPS 30
/* A peak within a peak is at most a quarter as long, or it would be just its top. */
#define INNER_DIVISOR 4
/* The median of a squared normal deviate. */
#define MEDIAN_SQUARE 0.455

struct sums {
    double samples, usec;
};

struct series {
    size_t count;
    double
        least_ratio; /* with enough samples any ripple is significant, and still of no interest */
    struct sums *running; /* before each step. Samples are weighed, so that the mean weight is 1 */
    struct sums *running_whole; /* the same without the partial steps */
    double dispersion;          /* the variance of a step, over that of a Poisson count */
};

/* Steps that are searched together, and their best span. */
struct part {
    size_t start, end;
    /* An open side is the series' own, or that of a peak around the part, and a flank may cross it.
     * Beyond any other lies a peak, whose foot must not pass for one more. */
    bool is_open_before, is_open_after;
    size_t widest;
    struct peak_span best;
};

static void add_step(struct step *sum, const struct step *step) {
    sum->samples += step->samples;
    sum->total += step->total;
    sum->recorded_usec += step->recorded_usec;
}

struct step steps_sum(const struct step *steps, size_t start, size_t end) {
    struct step sum = {};
    for (size_t i = start; i < end; i++)
        add_step(&sum, &steps[i]);
    return sum;
}

struct step steps_sum_flanks(const struct step *steps, const struct peak_span *peak) {
    struct step sum = {};
    for (size_t i = peak->before; i < peak->after; i++)
        if ((i < peak->start || i >= peak->end) && !steps[i].is_partial)
            add_step(&sum, &steps[i]);
    return sum;
}

static struct sums difference_of(const struct sums *running, size_t start, size_t end) {
    return (struct sums){running[end].samples - running[start].samples,
                         running[end].usec - running[start].usec};
}

static struct sums between(const struct series *series, size_t start, size_t end) {
    return difference_of(series->running, start, end);
}

/* A partial step may be in a peak, which it can only lower, but is never compared with. */
static struct sums whole_between(const struct series *series, size_t start, size_t end) {
    return difference_of(series->running_whole, start, end);
}

/* The square root of a Poisson count has a standard deviation of a half, whatever its mean. */
static double contrast(const struct series *series, struct sums inside, struct sums flank) {
    double excess = inside.samples * flank.usec - flank.samples * inside.usec * series->least_ratio;
    if (excess * (series->least_ratio - 1) <= 0)
        return 0;
    double ratio = inside.usec / flank.usec;
    if (excess > 0)
        return 2 * fabs(sqrt(inside.samples) - sqrt(flank.samples * ratio)) / sqrt(1 + ratio);
    /* That overrates a count near 0, so a dip goes by the likelihood ratio. */
    double expected = (inside.samples + flank.samples) / (1 + ratio);
    double own = inside.samples > 0 ? inside.samples * log(inside.samples / (expected * ratio)) : 0;
    return sqrt(2 * fmax(own + flank.samples * log(flank.samples / expected), 0));
}

/* Only at the series' own ends, or beside a gap, will one flank do. */
static struct peak_span judge(const struct series *series, const struct part *part, size_t start,
                              size_t end) {
    if (start < part->start + !part->is_open_before || start >= end ||
        end + !part->is_open_after > part->end || end - start > part->widest)
        return (struct peak_span){};
    size_t reach = MAX(2 * (end - start), SHORTEST_FLANK_STEPS);
    size_t first = part->is_open_before ? 0 : part->start;
    size_t last = part->is_open_after ? series->count : part->end;
    struct peak_span span = {start - MIN(reach, start - first), start, end, MIN(end + reach, last)};
    struct sums inside = (series->least_ratio < 1 ? whole_between : between)(series, start, end);
    struct sums flanks[] = {whole_between(series, span.before, start),
                            whole_between(series, end, span.after)};
    if (inside.usec == 0 || flanks[0].usec + flanks[1].usec == 0)
        return span;
    span.score = INFINITY;
    for (size_t i = 0; i < ARRAY_LEN(flanks) && span.score > 0; i++)
        if (flanks[i].usec > 0)
            span.score =
                fmin(span.score, contrast(series, inside, flanks[i]) / sqrt(series->dispersion));
    return span;
}

static bool improve(const struct series *series, struct part *part, size_t start, size_t end) {
    struct peak_span span = judge(series, part, start, end);
    bool is_better = span.score > part->best.score;
    if (is_better)
        part->best = span;
    return is_better;
}

/* Beside flanks that are empty, a span scores the same however much of them it takes in. So it is
 * cut to the part that gains most over a rate between its own and theirs. */
static void tighten(const struct series *series, struct peak_span *span) {
    struct sums inside = between(series, span->start, span->end);
    struct sums before = whole_between(series, span->before, span->start);
    struct sums after = whole_between(series, span->end, span->after);
    double usual = (before.samples + after.samples) / (before.usec + after.usec);
    double level = usual + (inside.samples / inside.usec - usual) / 4;
    double gain = 0, most = 0, sign = series->least_ratio < 1 ? -1 : 1;
    for (size_t start = span->start, end = span->end, i = start; i < end; i++) {
        struct sums step = between(series, i, i + 1);
        start = gain > 0 ? start : i;
        gain = fmax(gain, 0) + sign * (step.samples - level * step.usec);
        if (gain > most) {
            most = gain;
            span->start = start;
            span->end = i + 1;
        }
    }
}

/* Moves the ends of the best span to where they fit best, and out of any gap. */
static void refine(const struct series *series, struct part *part) {
    struct peak_span *best = &part->best;
    for (size_t move = (best->end - best->start + 1) / 2; move; move /= 2)
        while (improve(series, part, best->start - MIN(move, best->start), best->end) ||
               improve(series, part, best->start + move, best->end) ||
               improve(series, part, best->start, best->end + move) ||
               improve(series, part, best->start, best->end - MIN(move, best->end)))
            continue;
    if (best->score > 0)
        tighten(series, best);
}

static struct part search(const struct series *series, struct part part) {
    size_t start = part.start, end = part.end;
    for (size_t width = 1; width < end - start; width += width / 2 ?: 1) {
        for (size_t at = start; at + width < end; at += width / 4 ?: 1)
            improve(series, &part, at, at + width);
        improve(series, &part, end - width, end);
    }
    refine(series, &part);
    return part;
}

static int compare_doubles(const void *a, const void *b, void *context) {
    return COMPARE(*(const double *)a, *(const double *)b);
}

/* Real work comes in lumps. The median difference of neighbours measures that, and not the peaks.
 */
static double measure_dispersion(const struct series *series) {
    AUTO(vec_free) VEC(double) squares = {};
    for (size_t i = 1; i < series->count; i++) {
        struct sums one = whole_between(series, i - 1, i), next = whole_between(series, i, i + 1);
        double difference = sqrt(one.samples) - sqrt(next.samples);
        if (one.usec > 0 && one.usec == next.usec)
            vec_push(&squares, 2 * difference * difference);
    }
    if (squares.len < SHORTEST_FLANK_STEPS)
        return 1;
    vec_sort(&squares, compare_doubles, NULL);
    return fmax(1, squares.items[squares.len / 2] / MEDIAN_SQUARE);
}

static int compare_spans(const void *a, const void *b, void *context) {
    return COMPARE(((const struct peak_span *)a)->start, ((const struct peak_span *)b)->start);
}

struct peak_spans peaks_find(const struct step *steps, size_t count, double least_ratio,
                             size_t most) {
    struct peak_spans found = {};
    struct step whole = steps_sum(steps, 0, count);
    if (whole.total == 0)
        return found;
    AUTO_FREE struct sums *running = xnew(struct sums, count + 1);
    AUTO_FREE struct sums *running_whole = xnew(struct sums, count + 1);
    double weight = (double)whole.samples / (double)whole.total;
    for (size_t i = 0; i < count; i++) {
        struct sums own = {(double)steps[i].total * weight, (double)steps[i].recorded_usec};
        running[i + 1] =
            (struct sums){running[i].samples + own.samples, running[i].usec + own.usec};
        if (steps[i].is_partial)
            own = (struct sums){};
        running_whole[i + 1] =
            (struct sums){running_whole[i].samples + own.samples, running_whole[i].usec + own.usec};
    }
    struct series series = {count, least_ratio, running, running_whole};
    series.dispersion = measure_dispersion(&series);

    double least_score = fmax(LEAST_SCORE, sqrt(2 * (log((double)count) + SCORE_MARGIN)));
    AUTO(vec_free) VEC(struct part) parts = {};
    vec_push(&parts, search(&series, (struct part){0, count, true, true, count}));
    for (;;) {
        struct part *best = parts.items;
        vec_foreach(part, &parts)
            best = part->best.score > best->best.score ? part : best;
        if (best->best.score < least_score || found.all.len == most)
            break;
        struct part cut = *best;
        size_t start = cut.best.start, end = cut.best.end;
        vec_push(&found.all, cut.best);
        *best =
            search(&series, (struct part){start, end, true, true, (end - start) / INNER_DIVISOR});
        vec_push(&parts, search(&series, (struct part){cut.start, start, cut.is_open_before, false,
                                                       cut.widest}));
        vec_push(&parts, search(&series,
                                (struct part){end, cut.end, false, cut.is_open_after, cut.widest}));
    }
    vec_sort(&found.all, compare_spans, NULL);
    return found;
}

#include "analysis/recurrence.h"

#include "base/clock.h"

/* So many of a size, spread over half of the series, are its usual behaviour. Fewer may all be
 * incidents. Only one that is several times as large stands out from them. */
#define LEAST_LUMPS 5
#define SIZE_FACTOR 3

#define LEAST_REPEATS 3
#define PHASE_SLACK_USEC (2 * MINUTE_USEC)
#define MAX_JUDGED 64

static int compare_sizes(const void *a, const void *b, void *context) {
    const struct occurrence *left = a, *right = b;
    return COMPARE(right->size, left->size) ?: COMPARE(left->since_usec, right->since_usec);
}

/* How many periods lie between the two, if they are alike and at the same point of it. */
static int64_t periods_between(const struct occurrence *one, const struct occurrence *other,
                               int64_t period_usec) {
    int64_t apart_usec = llabs(one->since_usec - other->since_usec);
    int64_t periods = (apart_usec + period_usec / 2) / period_usec;
    bool is_alike = one->size < SIZE_FACTOR * other->size && other->size < SIZE_FACTOR * one->size;
    return is_alike && llabs(apart_usec - periods * period_usec) <= PHASE_SLACK_USEC ? periods : 0;
}

/* Its repeats must be the nearest ones, or any three of many would do by chance. */
static void find_period(struct occurrence *one, const struct occurrence *all, size_t count) {
    static const int64_t periods_usec[] = {HOUR_USEC, DAY_USEC};
    for (size_t i = 0; i < ARRAY_LEN(periods_usec) && !one->period_usec; i++) {
        unsigned repeats = 1;
        for (const struct occurrence *other = all; other < all + count; other++) {
            int64_t periods = periods_between(one, other, periods_usec[i]);
            repeats += periods > 0 && periods < LEAST_REPEATS;
        }
        one->period_usec = repeats >= LEAST_REPEATS ? periods_usec[i] : 0;
    }
    one->is_usual = one->period_usec;
}

void recurrence_judge(struct occurrences *occurrences, int64_t length_usec) {
    vec_sort(&occurrences->all, compare_sizes, NULL);
    struct occurrence *all = occurrences->all.items;
    size_t count = MIN(occurrences->all.len, MAX_JUDGED), lumps = 0;
    for (size_t i = 0; i < count; i++)
        find_period(&all[i], all, count);

    int64_t first_usec = INT64_MAX, last_usec = INT64_MIN;
    double usual_size = 0;
    for (size_t i = 0; i < occurrences->all.len && !usual_size; i++) {
        if (all[i].period_usec)
            continue;
        first_usec = MIN(first_usec, all[i].since_usec);
        last_usec = MAX(last_usec, all[i].until_usec);
        if (++lumps >= LEAST_LUMPS && last_usec - first_usec > length_usec / 2)
            usual_size = all[i].size;
    }
    vec_foreach(one, &occurrences->all)
        one->is_usual |= one->size < SIZE_FACTOR * usual_size;
}

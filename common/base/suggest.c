#include "base/suggest.h"

#include <ctype.h>

#define MAX_WORD_BYTES 128

static bool same_letter(char a, char b) {
    return tolower((unsigned char)a) == tolower((unsigned char)b);
}

/* Insertions, deletions, replacements and swaps of neighbours each count one. */
static size_t edit_distance(const char *a, size_t a_length, const char *b, size_t b_length) {
    uint8_t cost[MAX_WORD_BYTES + 1][MAX_WORD_BYTES + 1] = {};
    for (size_t i = 0; i <= a_length; i++)
        for (size_t j = 0; j <= b_length; j++) {
            if (i == 0 || j == 0) {
                cost[i][j] = (uint8_t)(i + j);
                continue;
            }
            int best = MIN(cost[i - 1][j], cost[i][j - 1]) + 1;
            best = MIN(best, cost[i - 1][j - 1] + !same_letter(a[i - 1], b[j - 1]));
            if (i > 1 && j > 1 && same_letter(a[i - 1], b[j - 2]) &&
                same_letter(a[i - 2], b[j - 1]))
                best = MIN(best, cost[i - 2][j - 2] + 1);
            cost[i][j] = (uint8_t)best;
        }
    return cost[a_length][b_length];
}

void suggestion_offer(struct suggestion *suggestion, const char *candidate) {
    size_t typed_length = strlen(suggestion->typed), length = strlen(candidate);
    if (typed_length > MAX_WORD_BYTES || length > MAX_WORD_BYTES)
        return;
    size_t allowed = MAX(typed_length, length) / 3, shorter = MIN(typed_length, length);
    size_t distance = edit_distance(suggestion->typed, typed_length, candidate, length);
    if (shorter >= 3 && strncasecmp(suggestion->typed, candidate, shorter) == 0)
        distance = MIN(distance, allowed);
    if (distance <= allowed && (!suggestion->best || distance < suggestion->distance)) {
        suggestion->best = candidate;
        suggestion->distance = distance;
    }
}

void suggestion_append(const struct suggestion *suggestion, const char *prefix, struct error *err) {
    if (!suggestion->best)
        return;
    size_t length = strlen(err->message);
    length -= length && err->message[length - 1] == '.';
    error_set(err, err->kind, "%.*s; did you mean '%s%s'?", (int)length, err->message, prefix,
              suggestion->best);
}

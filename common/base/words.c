#include "base/words.h"

#include <ctype.h>

#include "base/typed.h"

#define BILLION 1000000000

static bool is_digit(char c) {
    return c >= '0' && c <= '9';
}

void scan_spaces(const char **at) {
    for (size_t length; (length = typed_blank_length(*at));)
        *at += length;
}

bool scan_end(const char **at) {
    scan_spaces(at);
    return **at == '\0';
}

bool scan_char(const char **at, char wanted) {
    scan_spaces(at);
    if (**at != wanted)
        return false;
    ++*at;
    return true;
}

bool scan_word(const char **at, const char *word) {
    scan_spaces(at);
    size_t length = strlen(word);
    if (strncasecmp(*at, word, length) != 0 || isalpha((unsigned char)(*at)[length]))
        return false;
    *at += length;
    return true;
}

bool scan_digits(const char **at, int fewest, int most, int *ret) {
    int value = 0, count = 0;
    for (; count < most && is_digit((*at)[count]); count++)
        value = value * 10 + ((*at)[count] - '0');
    if (count < fewest)
        return false;
    *at += count;
    *ret = value;
    return true;
}

bool scan_fraction(const char **at, uint32_t *ret_billionths) {
    if (!is_digit(**at))
        return false;
    uint32_t billionths = 0;
    for (uint32_t place = BILLION / 10; is_digit(**at); ++*at, place /= 10)
        billionths += (uint32_t)(**at - '0') * place;
    *ret_billionths = billionths;
    return true;
}

bool scan_decimal(const char **at, struct decimal *ret) {
    scan_spaces(at);
    const char *next = *at;
    struct decimal number = {};
    for (; is_digit(*next); next++)
        number.whole = number.whole > UINT64_MAX / 10 - 1
                           ? UINT64_MAX
                           : number.whole * 10 + (uint64_t)(*next - '0');
    if (next[0] == '.' && is_digit(next[1])) {
        next++;
        scan_fraction(&next, &number.billionths);
    }
    if (next == *at)
        return false;
    *at = next;
    *ret = number;
    return true;
}

bool decimal_scale(struct decimal number, int64_t scale, int64_t *ret) {
    __uint128_t value = (__uint128_t)number.whole * (uint64_t)scale +
                        (__uint128_t)number.billionths * (uint64_t)scale / BILLION;
    if (value > INT64_MAX)
        return false;
    *ret = (int64_t)value;
    return true;
}

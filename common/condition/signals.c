#include "condition/signals.h"

#include <stdio.h>
#include <strings.h>

#include "base/words.h"

struct signal_name signal_name(int number) {
    struct signal_name name;
    const char *known = sigabbrev_np(number);
    if (known)
        snprintf(name.text, sizeof(name.text), "%s", known);
    else
        snprintf(name.text, sizeof(name.text), "%d", number);
    return name;
}

bool scan_signal(const char **at, int *ret) {
    scan_spaces(at);
    const char *next = *at + (strncasecmp(*at, "sig", 3) == 0 ? 3 : 0);
    int number = 0;
    if (!scan_digits(&next, 1, 9, &number)) {
        for (number = SIGNAL_MAX; number > 0; number--)
            if (scan_word(&next, signal_name(number).text))
                break;
    }
    if (number < 1 || number > SIGNAL_MAX)
        return false;
    *at = next;
    *ret = number;
    return true;
}

/* The kinds of finding, which explain reports and a trigger can wait for. */
#pragma once

/* Where two describe one event, the earlier kind is kept. */
enum finding_kind {
    FINDING_EXIT,
    FINDING_MEMORY,
    FINDING_STARVED,
    FINDING_PAUSE,
    FINDING_REGRESSION,
    FINDING_WAIT,
    FINDING_STALL,
    FINDING_SPIKE,
    FINDING_SHIFT,
    FINDING_DIP,
    FINDING_KINDS,
};

/* As the interface spells them. */
extern const char *const finding_kind_names[FINDING_KINDS];

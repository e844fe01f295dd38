#include "analysis/finding_kinds.h"

const char *const finding_kind_names[FINDING_KINDS] = {
    "exit", "memory", "starved", "pause", "regression", "wait", "stall", "spike", "shift", "dip"};

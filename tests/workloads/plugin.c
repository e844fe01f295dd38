/* Built twice with different names for SPINNER: two libraries of one size and layout. */
#include "workload.h"

DEFINE_SPINNER(SPINNER)

int64_t plugin_run(int64_t cpu_ns);

int64_t plugin_run(int64_t cpu_ns) {
    return SPINNER(cpu_ns);
}

#include "capture/perf/running_task.h"

#include <poll.h>
#include <sys/ioctl.h>

#include "base/clock.h"
#include "capture/perf/ring.h"
#include "kernel/features.h"

#define DELAY_NS (20 * NS_PER_USEC)
#define TIMEOUT_MS 5

bool running_task_find(uint32_t cpu, struct record_origin *ret) {
    struct perf_event_attr attr = {
        .size = sizeof(attr),
        .type = PERF_TYPE_SOFTWARE,
        .config = PERF_COUNT_SW_CPU_CLOCK,
        .sample_period = DELAY_NS,
        .sample_type = PERF_SAMPLE_TID | PERF_SAMPLE_TIME,
        .wakeup_events = 1,
        .disabled = true,
        .use_clockid = true,
        .clockid = CLOCK_MONOTONIC,
    };
    AUTO_CLOSE int fd = kernel_open_event(&attr, -1, (int)cpu, -1);
    AUTO(ring_unmap) struct ring ring = {};
    if (fd < 0 || ring_map(&ring, fd, (size_t)getpagesize()) < 0 ||
        ioctl(fd, PERF_EVENT_IOC_REFRESH, 1) < 0)
        return false;
    poll(&(struct pollfd){fd, POLLIN}, 1, TIMEOUT_MS);
    ring_refresh(&ring);
    struct record_layout layout = record_layout_of(&attr);
    return ring.head && ring_header(&ring).type == PERF_RECORD_SAMPLE &&
           sample_parse_origin(&layout, ring.data, ret);
}

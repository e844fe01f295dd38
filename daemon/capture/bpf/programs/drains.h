/* Asks the reader to drain a ring that is filling. A perf ring wakes its reader each time that so
 * many bytes have been written, however lately it was drained, and at a steady rate those wake-ups
 * would outnumber the reader's own. This counts from the last drain. */
#pragma once

#include "kernel.h"

struct ring_fill {
    __u32 drain_serial, bytes;
};

struct {
    __uint(type, BPF_MAP_TYPE_PERCPU_ARRAY);
    __uint(max_entries, MAX_OUTPUTS);
    __type(key, __u32);
    __type(value, struct ring_fill);
} ring_fills SEC(".maps");

/* Its records mean nothing. libbpf rounds the size up to a page. */
struct {
    __uint(type, BPF_MAP_TYPE_RINGBUF);
    __uint(max_entries, 4096);
} drain_requests SEC(".maps");

static __always_inline void note_written(__u32 output, __u32 size_bytes) {
    struct ring_fill *fill = bpf_map_lookup_elem(&ring_fills, &output);
    __u32 wake_bytes = settings.outputs[output % MAX_OUTPUTS].wake_bytes;
    if (!fill || !wake_bytes)
        return;
    if (fill->drain_serial != settings.drain_serial)
        *fill = (struct ring_fill){settings.drain_serial};
    fill->bytes += size_bytes;
    if (fill->bytes < wake_bytes)
        return;
    fill->bytes = 0;
    bpf_ringbuf_output(&drain_requests, &size_bytes, sizeof(size_bytes), BPF_RB_FORCE_WAKEUP);
}

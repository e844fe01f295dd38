#include "export/output.h"

#define PART_BYTES (256 * KIB)

int output_flush(struct output *output, struct error *err) {
    const struct observer *observer = output->observer;
    size_t size_bytes = TAKE(output->pending.len, 0);
    if (observer && observer->cancelled && atomic_load(observer->cancelled))
        return error_set(err, ERROR_CANCELLED, "the export was cancelled");
    if (!observer || !observer->write || size_bytes == 0)
        return 0;
    int r = observer->write(observer->context, output->pending.data, size_bytes, output->is_text);
    if (r < 0)
        error_errno(err, r, "cannot write the export");
    return r;
}

int output_pause(struct output *output, struct error *err) {
    return output->pending.len >= PART_BYTES ? output_flush(output, err) : 0;
}

void output_free(struct output *output) {
    buffer_free(&output->pending);
}

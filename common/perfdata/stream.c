/* Each writer has one zstd stream, which perf cuts into records wherever it likes. So a record may
 * begin in one compressed record and end in the next, with plain records between the two. */
#include "perfdata/stream.h"

#define READ_BYTES (256 * KIB)
#define INFLATE_BYTES (128 * KIB)

/* The steps below return 1 to go on, 0 at the end of a part, or a negative errno. */

static int stop(struct data_stream *stream, enum data_flaw flaw) {
    stream->flaws |= flaw;
    return 0;
}

static size_t unread_bytes(const struct data_stream *stream) {
    return stream->input.len - stream->input_at;
}

static int fill(struct data_stream *stream, size_t size_bytes) {
    const struct data_part *part = &stream->data->parts.items[stream->part];
    while (unread_bytes(stream) < size_bytes) {
        if (stream->input_at)
            buffer_consume(&stream->input, TAKE(stream->input_at, 0));
        uint64_t offset = part->start + stream->part_read_bytes;
        size_t wanted = MIN(READ_BYTES, part->end - offset);
        uint8_t *room = buffer_room(&stream->input, wanted);
        ssize_t count = stream->data->is_pipe ? read(part->fd, room, wanted)
                                              : pread(part->fd, room, wanted, (off_t)offset);
        if (count < 0 && errno == EINTR)
            continue;
        if (count < 0)
            return -errno;
        if (count == 0)
            return unread_bytes(stream) || (wanted && !stream->data->is_pipe)
                       ? stop(stream, DATA_CUT_SHORT)
                       : 0;
        stream->input.len += (size_t)count;
        stream->part_read_bytes += (uint64_t)count;
        stream->read_bytes += (uint64_t)count;
    }
    return 1;
}

static int take_payload(struct data_stream *stream, uint64_t size_bytes, bool is_tracing) {
    while (size_bytes) {
        int r = fill(stream, 1);
        if (r <= 0)
            return r ?: stop(stream, DATA_CUT_SHORT);
        size_t step = MIN(size_bytes, unread_bytes(stream));
        if (is_tracing && stream->tracing.len < DATA_TRACING_MAX_BYTES)
            buffer_put(&stream->tracing, stream->input.data + stream->input_at, step);
        stream->input_at += step;
        size_bytes -= step;
    }
    return 1;
}

static int inflate_some(struct data_stream *stream, struct buffer *block) {
    size_t at = block->len;
    buffer_put(block, stream->partial.data, TAKE(stream->partial.len, 0));
    ZSTD_outBuffer out = {buffer_room(block, INFLATE_BYTES), INFLATE_BYTES, 0};
    bool damaged = ZSTD_isError(ZSTD_decompressStream(stream->zstd, &out, &stream->packed));
    stream->inflating = stream->packed.pos < stream->packed.size || out.pos == out.size;

    size_t end = block->len + out.pos;
    while (!damaged && end - at >= sizeof(struct perf_event_header)) {
        size_t size_bytes = record_header(block->data + at).size;
        damaged = size_bytes < sizeof(struct perf_event_header);
        if (damaged || size_bytes > end - at)
            break;
        at += size_bytes;
    }
    block->len = at;
    if (damaged)
        return stop(stream, DATA_DAMAGED);
    buffer_put(&stream->partial, block->data + at, end - at);
    return 1;
}

static int start_inflating(struct data_stream *stream, const uint8_t *record) {
    struct perf_event_header head = record_header(record);
    struct cursor body = cursor_over(record + sizeof(head), head.size - sizeof(head));
    if (head.type == DATA_RECORD_COMPRESSED2)
        body = cursor_split(&body, cursor_u64(&body));
    if (body.failed)
        return stop(stream, DATA_DAMAGED);
    if (!stream->zstd)
        stream->zstd = ZSTD_createDCtx();
    stream->packed = (ZSTD_inBuffer){body.at, body.left, 0};
    stream->inflating = body.left > 0;
    return stream->zstd ? 1 : -ENOMEM;
}

static int take_record(struct data_stream *stream, struct buffer *block) {
    int r = fill(stream, sizeof(struct perf_event_header));
    if (r <= 0)
        return r;
    struct perf_event_header head = record_header(stream->input.data + stream->input_at);
    r = head.size < sizeof(head) ? stop(stream, DATA_DAMAGED) : fill(stream, head.size);
    if (r <= 0)
        return r;
    const uint8_t *record = stream->input.data + stream->input_at;
    stream->input_at += head.size;
    if (head.type == DATA_RECORD_COMPRESSED || head.type == DATA_RECORD_COMPRESSED2)
        return start_inflating(stream, record);
    uint64_t payload_bytes = head.type < DATA_RECORD_FIRST ? 0 : data_payload_bytes(record);
    if (payload_bytes)
        return take_payload(stream, payload_bytes, head.type == DATA_RECORD_TRACING_DATA);
    buffer_put(block, record, head.size);
    return 1;
}

static void end_part(struct data_stream *stream) {
    if (TAKE(stream->partial.len, 0))
        stream->flaws |= DATA_CUT_SHORT;
    ZSTD_freeDCtx(TAKE_PTR(stream->zstd));
    stream->inflating = false;
    stream->part_read_bytes = stream->input.len = stream->input_at = 0;
    stream->part++;
}

int data_stream_next(struct data_stream *stream, struct buffer *block, struct error *err) {
    block->len = 0;
    buffer_room(block, DATA_BLOCK_BYTES + INFLATE_BYTES + UINT16_MAX);
    while (block->len < DATA_BLOCK_BYTES && stream->part < stream->data->parts.len) {
        int r = stream->inflating ? inflate_some(stream, block) : take_record(stream, block);
        if (r < 0)
            return error_errno(err, r, "cannot read %s", stream->data->name);
        if (r == 0)
            end_part(stream);
    }
    return stream->part < stream->data->parts.len;
}

void data_stream_free(struct data_stream *stream) {
    ZSTD_freeDCtx(stream->zstd);
    buffer_free(&stream->input);
    buffer_free(&stream->partial);
    buffer_free(&stream->tracing);
}

#include "runtime/hotspot/code_cache.h"

#include "base/clock.h"

#define FREE_SEGMENT 0xff
#define MAP_PIECE_BYTES 512
#define MAX_MAP_PIECES 512
#define MAX_FRAME_WORDS (1 << 17)

bool jvm_code_heaps_read(struct runtime_process *process) {
    struct jvm *jvm = jvm_of(process);
    const uint64_t *of = jvm->layout.of;
    uint64_t array = jvm_read_static(process, JVM_CODE_HEAPS_AT);
    uint64_t count = jvm_read(process, array, JVM_ARRAY_LENGTH, 4);
    uint64_t items = jvm_read(process, array, JVM_ARRAY_DATA, 8);
    if (!count || count > JVM_MAX_CODE_HEAPS)
        return false;
    for (size_t i = 0; i < count; i++) {
        uint64_t heap = runtime_read_u64(process, items + 8 * i);
        uint64_t shift = jvm_read(process, heap, JVM_HEAP_SEGMENT_SHIFT, 4);
        if (shift < 4 || shift > 12)
            return false;
        jvm->heaps[i] = (struct jvm_code_heap){
            jvm_read(process, heap + of[JVM_HEAP_MEMORY], JVM_SPACE_LOW, 8),
            jvm_read(process, heap + of[JVM_HEAP_MEMORY], JVM_SPACE_HIGH, 8),
            jvm_read(process, heap + of[JVM_HEAP_SEGMENT_MAP], JVM_SPACE_LOW, 8), (uint32_t)shift};
    }
    return true;
}

static const struct jvm_code_heap *heap_of(const struct jvm *jvm, uint64_t address) {
    for (size_t i = 0; i < JVM_MAX_CODE_HEAPS && jvm->heaps[i].end; i++)
        if (address >= jvm->heaps[i].start && address < jvm->heaps[i].end)
            return &jvm->heaps[i];
    return NULL;
}

bool jvm_is_generated(const struct jvm *jvm, uint64_t address) {
    return heap_of(jvm, address) != NULL;
}

/* The map has a byte for each segment: how far to go back towards the first of its block. */
static uint64_t find_block(struct runtime_process *process, uint64_t address) {
    const struct jvm_code_heap *heap = heap_of(jvm_of(process), address);
    if (!heap)
        return 0;
    uint64_t segment = (address - heap->start) >> heap->segment_shift;
    for (size_t i = 0; i < MAX_MAP_PIECES; i++) {
        uint8_t steps[MAP_PIECE_BYTES];
        uint64_t first = segment - MIN(segment, sizeof(steps) - 1);
        if (!runtime_read(process, heap->segment_map + first, steps, segment - first + 1))
            return 0;
        for (; segment >= first; segment -= steps[segment - first]) {
            if (steps[segment - first] == FREE_SEGMENT || steps[segment - first] > segment)
                return 0;
            if (!steps[segment - first])
                return heap->start + (segment << heap->segment_shift);
        }
    }
    return 0;
}

/* Returns false if the block is free. */
static bool read_header(struct runtime_process *process, uint64_t start, struct jvm_object *header,
                        struct jvm_blob *ret) {
    const uint64_t *of = jvm_of(process)->layout.of;
    /* The smallest blob may end the mapped part of its heap. */
    if ((!jvm_read_object(process, start, of[JVM_NMETHOD_BYTES], header) &&
         !jvm_read_object(process, start, of[JVM_BLOB_BYTES], header)) ||
        !jvm_read(process, start - of[JVM_BLOCK_BYTES], JVM_BLOCK_USED, 1))
        return false;
    uint64_t frame_words = jvm_field(header, of[JVM_BLOB_FRAME_WORDS], 4);
    bool is_nmethod = jvm_field(header, of[JVM_BLOB_HEADER_SIZE], 2) == of[JVM_NMETHOD_BYTES];
    *ret = (struct jvm_blob){
        .kind = is_nmethod ? JVM_NMETHOD : JVM_STUB,
        .start = start,
        .code_start = jvm_of(process)->layout.version >= 25
                          ? start + jvm_field(header, of[JVM_BLOB_CODE_OFFSET], 4)
                          : jvm_field(header, of[JVM_BLOB_CODE], 8),
        .end = start + jvm_field(header, of[JVM_BLOB_SIZE], 4),
        .frame_bytes = frame_words <= MAX_FRAME_WORDS ? 8 * frame_words : 0,
        .compile_id = is_nmethod ? (uint32_t)jvm_field(header, of[JVM_NMETHOD_COMPILE_ID], 4) : 0,
    };
    return ret->code_start > start && ret->code_start < ret->end;
}

static enum jvm_blob_kind kind_of_stub(struct runtime_process *process, uint64_t name_at) {
    char name[32];
    runtime_read_text(process, name_at, name, sizeof(name));
    if (strstr(name, "adapters") || streq(name, "vtable chunks") ||
        streq(name, "InlineCacheBuffer"))
        return JVM_ADAPTER;
    return streq(name, "SafepointBlob") ? JVM_SAFEPOINT_HANDLER : JVM_STUB;
}

/* Where an nmethod has its PcDescs, its scopes and its metadata, in that order. */
struct tables {
    uint64_t starts[3], ends[3];
};

static struct tables read_nmethod_before_25(const uint64_t *of, const struct jvm_object *header,
                                            struct jvm_blob *blob) {
    blob->entry = jvm_field(header, of[JVM_NMETHOD_ENTRY], 8);
    blob->deopt_handlers[0] = jvm_field(header, of[JVM_NMETHOD_DEOPT_HANDLER], 8);
    blob->deopt_handlers[1] = jvm_field(header, of[JVM_NMETHOD_DEOPT_HANDLE_HANDLER], 8);
    uint64_t pcs = blob->start + jvm_field(header, of[JVM_NMETHOD_PCS], 4);
    uint64_t scopes = jvm_field(header, of[JVM_NMETHOD_SCOPES], 8);
    return (struct tables){
        {pcs, scopes, blob->start + jvm_field(header, of[JVM_NMETHOD_METADATA], 4)},
        {blob->start + jvm_field(header, of[JVM_NMETHOD_DEPENDENCIES], 4), pcs, scopes}};
}

/* The tables are outside the code cache. */
static struct tables read_nmethod_since_25(const uint64_t *of, const struct jvm_object *header,
                                           struct jvm_blob *blob) {
    blob->entry = blob->code_start + jvm_field(header, of[JVM_NMETHOD_ENTRY], 2);
    blob->deopt_handlers[0] = blob->start + jvm_field(header, of[JVM_NMETHOD_DEOPT_HANDLER], 4);
    blob->deopt_handlers[1] =
        blob->start + jvm_field(header, of[JVM_NMETHOD_DEOPT_HANDLE_HANDLER], 4);
    uint64_t fixed = jvm_field(header, of[JVM_NMETHOD_IMMUTABLE], 8);
    uint64_t changing = jvm_field(header, of[JVM_BLOB_MUTABLE], 8);
    uint64_t scopes = fixed + jvm_field(header, of[JVM_NMETHOD_SCOPES], 4);
    return (struct tables){{fixed + jvm_field(header, of[JVM_NMETHOD_PCS], 4), scopes,
                            changing + jvm_field(header, of[JVM_BLOB_RELOCATION_SIZE], 4)},
                           {scopes, fixed + jvm_field(header, of[JVM_NMETHOD_IMMUTABLE_SIZE], 4),
                            changing + jvm_field(header, of[JVM_BLOB_MUTABLE_SIZE], 4)}};
}

static bool is_unchanged(struct runtime_process *process, const struct jvm_blob *blob) {
    struct jvm_object header = {};
    struct jvm_blob now;
    return read_header(process, blob->start, &header, &now) && now.end == blob->end &&
           now.compile_id == blob->compile_id && now.frame_bytes == blob->frame_bytes;
}

/* An entry whose `seen_ns` is 0 was not read to its end. */
static struct jvm_blob *add_blob(struct runtime_process *process, struct runtime_key key,
                                 const struct jvm_object *header, struct jvm_blob blob) {
    const struct jvm_layout *layout = &jvm_of(process)->layout;
    const uint64_t *of = layout->of;
    struct tables tables = {};
    if (blob.kind == JVM_NMETHOD) {
        blob.method = jvm_field(header, of[JVM_NMETHOD_METHOD], 8);
        blob.osr_entry = jvm_field(header, of[JVM_NMETHOD_OSR_ENTRY], 8);
        blob.original_pc_offset = jvm_field(header, of[JVM_NMETHOD_ORIGINAL_PC], 4);
        tables = layout->version >= 25 ? read_nmethod_since_25(of, header, &blob)
                                       : read_nmethod_before_25(of, header, &blob);
    } else {
        blob.kind = kind_of_stub(process, jvm_field(header, of[JVM_BLOB_NAME], 8));
    }
    size_t size_bytes = sizeof(blob);
    for (size_t i = 0; i < ARRAY_LEN(tables.starts); i++)
        size_bytes += MIN(tables.ends[i] - tables.starts[i], RUNTIME_MAX_CACHED_BYTES);
    struct jvm_blob *kept = runtime_cache_add(process, key, size_bytes);
    if (!kept)
        return NULL;
    struct cursor *copies[] = {&blob.pcs, &blob.scopes, &blob.metadata};
    uint8_t *room = (uint8_t *)(kept + 1);
    for (size_t i = 0; i < ARRAY_LEN(copies); room += copies[i++]->left) {
        *copies[i] = cursor_over(room, tables.ends[i] - tables.starts[i]);
        if (!runtime_read(process, tables.starts[i], room, copies[i]->left))
            return NULL;
    }
    if (!is_unchanged(process, &blob))
        return NULL;
    blob.seen_ns = monotonic_ns();
    *kept = blob;
    return kept;
}

static void note_checked(struct runtime_process *process, struct jvm_blob *blob) {
    jvm_history_update(process);
    blob->check = jvm_check_now(&jvm_of(process)->history);
}

struct jvm_blob *jvm_blob_find(struct runtime_process *process, uint64_t address) {
    uint64_t block = find_block(process, address);
    struct jvm_object header = {};
    struct jvm_blob now;
    if (!block ||
        !read_header(process, block + jvm_of(process)->layout.of[JVM_BLOCK_BYTES], &header, &now) ||
        address < now.code_start || address >= now.end)
        return NULL;
    struct runtime_key key = {{JVM_CACHED_BLOB, now.start, now.end, now.compile_id}};
    struct jvm_blob *blob = runtime_cache_find(process, key);
    if (!blob || !blob->seen_ns || blob->frame_bytes != now.frame_bytes)
        blob = add_blob(process, key, &header, now);
    if (blob)
        note_checked(process, blob);
    return blob;
}

bool jvm_blob_remains(struct runtime_process *process, struct jvm_blob *blob) {
    if (jvm_check_holds(&jvm_of(process)->history, blob->check))
        return true;
    if (!is_unchanged(process, blob))
        return false;
    note_checked(process, blob);
    return true;
}

bool jvm_blob_was_sampled(const struct jvm *jvm, const struct jvm_blob *blob) {
    const struct jvm_history *history = &jvm->history;
    return blob->kind != JVM_NMETHOD || blob->seen_ns <= history->sample_ns ||
           history->before.generation == history->after.generation ||
           blob->compile_id <= history->before.compile_id;
}

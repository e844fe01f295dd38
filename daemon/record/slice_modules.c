#include "record/slice_modules.h"

void slice_modules_free(struct slice_modules *slice) {
    vec_foreach(table, &slice->tables) {
        image_request_unref(table->request);
        free(table->excerpt_key);
        table_free(&table->offsets);
    }
    table_free(&slice->tables);
    vec_free(&slice->known);
    vec_free(&slice->frames);
    *slice = (struct slice_modules){};
}

void slice_part_keep_map(struct slice_part *part, struct perf_map *map) {
    for (struct perf_map *at = map; at; at = perf_map_parent(at))
        vec_push(&part->files, {shared_file_ref(perf_map_file(at)), .only_if_linked = at != map});
}

static struct slice_table *keep_table(struct slice_modules *slice, struct image_request *request) {
    struct shared_file *file = image_request_file(request);
    bool added;
    struct slice_table *table = table_put(&slice->tables, &file, &added);
    if (!added)
        return table;
    table->request = image_request_ref(request);
    if (shared_file_size(file) > slice->room_bytes) {
        slice->has_excerpts = true;
        table->excerpt_key = xasprintf("%s.%" PRIu64 ".%zu", image_request_key(request),
                                       slice->sequence, slice->tables.len);
    } else {
        slice->room_bytes -= shared_file_size(file);
        vec_push(&slice->part->files, {shared_file_ref(file)});
    }
    return table;
}

static void define(struct slice_modules *slice, const struct modules *modules, uint32_t id,
                   bool is_own) {
    const struct live_module *live = &modules->all.items[id];
    struct slice_module *known = &slice->known.items[2 * id + is_own];
    bool is_settled =
        !live->image_request || image_request_state(live->image_request) != IMAGE_PENDING;
    struct module module = modules_describe(modules, id);
    module.is_own = is_own;
    *known = (struct slice_module){is_settled ? live->serial : 0};
    if (live->image_request && module.key[0]) {
        const struct slice_table *table = keep_table(slice, live->image_request);
        module.key = table->excerpt_key ?: module.key;
        known->excerpt = table->excerpt_key ? (uint32_t)(table - slice->tables.items) + 1 : 0;
    }
    size_t before = slice_writer_load(slice->writer).definitions;
    known->id = slice_writer_module(slice->writer, &module);
    if (live->map && slice_writer_load(slice->writer).definitions > before)
        slice_part_keep_map(slice->part, live->map);
}

static struct unwind_frame translate(struct slice_modules *slice, const struct modules *modules,
                                     struct unwind_frame frame) {
    if (frame.module == UNWIND_NO_MODULE)
        return frame;
    uint32_t id = frame.module & ~MODULE_ID_IS_OWN;
    bool is_own = frame.module != id;
    if (2 * id >= slice->known.len)
        vec_resize(&slice->known, 2 * modules->all.len);
    const struct slice_module *known = &slice->known.items[2 * id + is_own];
    if (unlikely(known->serial != modules->all.items[id].serial))
        define(slice, modules, id, is_own);
    if (unlikely(known->excerpt))
        table_intern(&slice->tables.items[known->excerpt - 1].offsets, &frame.offset);
    return (struct unwind_frame){frame.offset, known->id};
}

uint32_t slice_modules_stack(struct slice_modules *slice, const struct modules *modules,
                             const struct traced_stack *stack) {
    static const struct module hidden = {MODULE_KERNEL, KERNEL_PATH, "",
                                         "only administrators see into the kernel"};
    size_t first = slice->hides_kernel ? stack->kernel_count : 0;
    vec_reserve(&slice->frames, stack->frame_count + 1);
    struct unwind_frame *frames = slice->frames.items;
    size_t count = 0;
    if (first)
        frames[count++] = (struct unwind_frame){0, slice_writer_module(slice->writer, &hidden)};
    /* Most frames are in the module of the one before. */
    uint32_t last = UNWIND_NO_MODULE, id = UNWIND_NO_MODULE;
    for (size_t i = first; i < stack->frame_count; i++) {
        struct unwind_frame frame = stack->frames[i];
        if (frame.module != last || slice->has_excerpts)
            id = translate(slice, modules, frame).module;
        last = frame.module;
        frames[count++] = (struct unwind_frame){frame.offset, id};
    }
    return slice_writer_stack(slice->writer, frames, count, stack->truncated);
}

void slice_modules_flush(struct slice_modules *slice) {
    vec_foreach(table, &slice->tables) {
        if (TAKE(table->stored_offsets, table->offsets.len) == table->offsets.len)
            continue;
        struct named_file *file =
            vec_push(&slice->part->files, {.key = xstrdup(table->excerpt_key)});
        image_build_excerpt(image_request_image(table->request), 0, &table->offsets.items->key,
                            table->offsets.len, &file->bytes, NULL);
    }
}

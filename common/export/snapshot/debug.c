#include "export/snapshot/debug.h"

#include "symbolize/debug_lookup.h"

/* An answer that came from a snapshot file still has the texts of that file's other addresses. */
static void drop_unused_texts(struct debug_answer *answer) {
    AUTO(vec_free) VEC(uint32_t *) uses = {};
    AUTO(vec_free) __typeof__(answer->frames) frames = TAKE(answer->frames, (__typeof__(frames)){});
    vec_foreach(place, &answer->places) {
        size_t first = TAKE(place->first_frame, (uint32_t)answer->frames.len);
        for (size_t i = 0; i < place->frame_count; i++)
            vec_push(&answer->frames, frames.items[first + i]);
        vec_push(&uses, &place->symbol);
        vec_push(&uses, &place->calls);
    }
    vec_foreach(frame, &answer->frames) {
        vec_push(&uses, &frame->function);
        vec_push(&uses, &frame->file);
    }

    AUTO(vec_free) __typeof__(answer->texts) texts = TAKE(answer->texts, (__typeof__(texts)){});
    AUTO_FREE uint32_t *ids = xnew(uint32_t, texts.len + 1);
    vec_push(&answer->texts, "");
    vec_foreach(use, &uses) {
        if (**use && !ids[**use]) {
            ids[**use] = (uint32_t)answer->texts.len;
            vec_push(&answer->texts, texts.items[**use]);
        }
        **use = ids[**use];
    }
    size_t kept = 0;
    vec_foreach(checksum, &answer->checksums)
        if ((checksum->file = ids[checksum->file]))
            answer->checksums.items[kept++] = *checksum;
    answer->checksums.len = kept;
}

static void pack_answer(struct source *source, const struct debug_lookup_request *request,
                        const char *key, struct archive_writer *writer, struct buffer *out) {
    AUTO(debug_answer_source_free) struct debug_answer_source said = {};
    debug_lookup(source, request, &said);
    if (said.answer.places.len == 0)
        return;
    drop_unused_texts(&said.answer);
    AUTO(buffer_free) struct buffer file = {};
    struct module packed = *request->module;
    packed.key = key;
    AUTO_FREE char *path = debug_lookup_saved_path(
        &(struct debug_lookup_request){&packed, .wants_lines = request->wants_lines});
    debug_lookup_save(request, &said.answer, &file);
    archive_add(writer, path, cursor_over(file.data, file.len), out);
}

static void add_addresses(const struct image *image, const uint64_t *offsets, size_t count,
                          snapshot_offsets *addresses) {
    for (size_t i = 0; i < count; i++)
        vec_push(addresses, image_address(image, offsets[i]));
}

static void sort_distinct(snapshot_offsets *addresses) {
    vec_sort(addresses, vec_compare_u64, NULL);
    size_t kept = 0;
    vec_foreach(address, addresses)
        if (kept == 0 || *address != addresses->items[kept - 1])
            addresses->items[kept++] = *address;
    addresses->len = kept;
}

void snapshot_debug_pack(struct source *source, const struct code *code, const char *key,
                         const uint64_t *offsets, size_t count,
                         const struct snapshot_image_code *kept, struct archive_writer *writer,
                         struct output *output) {
    for (int wants_lines = 0; wants_lines <= 1; wants_lines++) {
        const snapshot_offsets *more = wants_lines ? &kept->instructions : &kept->targets;
        AUTO(vec_free) snapshot_offsets addresses = {};
        add_addresses(code->image, offsets, count, &addresses);
        add_addresses(code->image, more->items, more->len, &addresses);
        sort_distinct(&addresses);
        /* A snapshot of a snapshot may have room for the lines of more functions. */
        struct debug_lookup_request request = {&code->module,
                                               code->image,
                                               wants_lines,
                                               addresses.items,
                                               addresses.len,
                                               output->observer,
                                               .takes_part = more->len > 0};
        pack_answer(source, &request, key, writer, &output->pending);
    }
}

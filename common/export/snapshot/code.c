#include "export/snapshot/code.h"

#include "debuginfo/file_access.h"
#include "store/code_file.h"

struct ranked_piece {
    struct snapshot_image_code *image;
    struct code_piece *piece;
    uint64_t samples;
};

typedef VEC(struct ranked_piece) ranked_pieces;

struct debug_resolver snapshot_code_resolver(struct debug_resolver makers,
                                             enum snapshot_code_choice choice) {
    if (choice == SNAPSHOT_CODE_PUBLIC) {
        makers.is_restricted = true;
        makers.uid = FILE_ACCESS_ANYONE;
    }
    return makers;
}

char *snapshot_imported_key(uint32_t module) {
    return xasprintf("imported-%" PRIu32, module);
}

/* A position in `images`, or UINT32_MAX for a module that is no file. The excerpts of one table
 * share its code. */
static uint32_t add_image(struct snapshot_code *code, struct source *source, uint32_t module) {
    struct code loaded;
    source->ops->load(source, module, &loaded);
    if (loaded.module.kind != MODULE_FILE || !loaded.image)
        return UINT32_MAX;
    AUTO_FREE char *imported = snapshot_imported_key(module);
    AUTO_FREE char *path = code_lookup_path(source->tree ? loaded.module.key : imported);
    uint32_t key = strings_intern(&code->paths, path);
    struct snapshot_image_code *image = table_put(&code->images, &key, NULL);
    image->code = loaded;
    return (uint32_t)(image - code->images.items);
}

static void add_leaves(struct snapshot_code *code, struct source *source,
                       const struct profile *profile) {
    AUTO(table_free)
    TABLE(struct {
        uint32_t key;
        uint32_t image;
    }) modules = {};
    vec_foreach(cell, &profile->cells) {
        if (cell->key.stack == PATH_ROOT)
            continue;
        const struct code_location *leaf =
            profile_location(profile, profile_path(profile, cell->key.stack)->location);
        struct place place = profile_place(profile, leaf);
        if (!leaf->place || place.module == UNWIND_NO_MODULE)
            continue;
        bool is_new;
        __auto_type module = table_put(&modules, &place.module, &is_new);
        if (is_new)
            module->image = add_image(code, source, place.module);
        if (module->image != UINT32_MAX)
            table_put(&code->images.items[module->image].leaves, &place.offset, NULL)->samples +=
                cell->samples;
    }
}

static void find_pieces(struct snapshot_image_code *image, struct source *source,
                        const struct observer *observer, ranked_pieces *ranked) {
    AUTO(vec_free) snapshot_offsets offsets = {};
    vec_foreach(leaf, &image->leaves)
        vec_push(&offsets, leaf->key);
    vec_sort(&offsets, vec_compare_u64, NULL);
    code_lookup(source, &image->code, offsets.items, offsets.len, observer, &image->found);
    struct code_pieces *pieces = &image->found.pieces;
    size_t first = ranked->len;
    vec_foreach(piece, &pieces->all)
        vec_push(ranked, {image, piece});
    vec_foreach(leaf, &image->leaves) {
        const struct code_piece *piece = code_pieces_find(pieces, leaf->key);
        if (piece && ranked->items)
            ranked->items[first + (size_t)(piece - pieces->all.items)].samples += leaf->samples;
    }
}

static int compare_ranks(const void *a, const void *b, void *paths) {
    const struct ranked_piece *left = a, *right = b;
    return COMPARE(right->samples, left->samples)
               ?: strcmp(strings_text(paths, left->image->key), strings_text(paths, right->image->key))
               ?: COMPARE(left->piece->offset, right->piece->offset);
}

/* Drops the bytes of those that do not fit. */
static void keep_busiest(ranked_pieces *ranked) {
    size_t kept = 0, total_bytes = 0;
    vec_foreach(entry, ranked) {
        if (total_bytes + entry->piece->size_bytes > SNAPSHOT_CODE_MAX_BYTES) {
            free(TAKE_PTR(entry->piece->bytes));
            continue;
        }
        total_bytes += entry->piece->size_bytes;
        ranked->items[kept++] = *entry;
    }
    ranked->len = kept;
}

static void add_addresses(const struct source *source, const ranked_pieces *ranked,
                          const struct observer *observer) {
    AUTO(vec_free) struct code_pieces borrowed = {};
    AUTO_FREE bool *is_lined = xnew(bool, ranked->len);
    size_t lined_bytes = 0;
    for (size_t i = 0; i < ranked->len; i++) {
        const struct code_piece *piece = vec_push(&borrowed.all, *ranked->items[i].piece);
        is_lined[i] = lined_bytes + piece->size_bytes <= SNAPSHOT_LINED_MAX_BYTES;
        lined_bytes += is_lined[i] ? piece->size_bytes : 0;
    }
    AUTO(disassembly_free) struct disassembly listing = {};
    if (ranked->len == 0 || code_lookup_list(source, &borrowed, RESOLVE_TARGETS, observer, &listing,
                                             &(struct error){}) < 0)
        return;
    vec_foreach(listed, &listing.all) {
        const struct ranked_piece *entry = &ranked->items[listed->piece];
        uint64_t offset;
        if (code_lookup_target(entry->image->code.image, entry->piece, listed->target, &offset))
            vec_push(&entry->image->targets, offset);
        if (is_lined[listed->piece])
            vec_push(&entry->image->instructions,
                     entry->piece->offset + (listed->address - entry->piece->address));
    }
}

static int compare_images(const void *a, const void *b, void *paths) {
    return strcmp(strings_text(paths, (*(struct snapshot_image_code *const *)a)->key),
                  strings_text(paths, (*(struct snapshot_image_code *const *)b)->key));
}

void snapshot_code_pack(struct snapshot_code *code, enum snapshot_code_choice choice,
                        struct source *source, const struct profile *profile,
                        const struct observer *observer, struct archive_writer *writer,
                        struct buffer *out) {
    if (choice == SNAPSHOT_CODE_NONE)
        return;
    add_leaves(code, source, profile);
    struct debug_resolver makers = source->resolver;
    source->resolver = snapshot_code_resolver(makers, choice);
    AUTO(vec_free) ranked_pieces ranked = {};
    AUTO(vec_free) VEC(struct snapshot_image_code *) images = {};
    vec_foreach(image, &code->images)
        find_pieces(*vec_push(&images, image), source, observer, &ranked);
    source->resolver = makers;
    vec_sort(&ranked, compare_ranks, &code->paths);
    keep_busiest(&ranked);
    add_addresses(source, &ranked, observer);
    vec_sort(&images, compare_images, &code->paths);
    vec_foreach(image, &images) {
        AUTO(buffer_free) struct buffer file = {};
        code_file_put(&(*image)->found.pieces, (struct code_readers){.is_public = true}, &file);
        found_code_free(&(*image)->found);
        if (file.len)
            archive_add(writer, strings_text(&code->paths, (*image)->key),
                        cursor_over(file.data, file.len), out);
    }
}

const struct snapshot_image_code *snapshot_code_find(const struct snapshot_code *code,
                                                     const char *key) {
    static const struct snapshot_image_code none;
    AUTO_FREE char *path = code_lookup_path(key);
    uint32_t id = strings_find(&code->paths, path);
    return table_find(&code->images, &id) ?: &none;
}

void snapshot_code_free(struct snapshot_code *code) {
    vec_foreach(image, &code->images) {
        table_free(&image->leaves);
        found_code_free(&image->found);
        vec_free(&image->targets);
        vec_free(&image->instructions);
    }
    table_free(&code->images);
    strings_free(&code->paths);
}

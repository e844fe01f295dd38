#include "symbolize/code_lookup.h"

#include "base/clock.h"
#include "base/human.h"
#include "base/path.h"
#include "store/code_file.h"
#include "store/layout.h"
#include "symbolize/debug_lookup.h"

/* The key of a slice's excerpt is that of the table, and numbers after dots. */
char *code_lookup_path(const char *key) {
    const char *name = table_name_of_key(key);
    return xasprintf(IMAGES_DIR "/%.*s" CODE_FILE_SUFFIX, (int)strcspn(name, "./"), name);
}

/* The fourth of the numbers that the key of a file's table starts with. */
static int64_t modified_usec_of_key(const char *key) {
    uint64_t number = 0;
    for (int i = 0; i < 4; i++) {
        char *end;
        number = strtoull(key, &end, 16);
        if (end == key || *end != '-')
            return 0;
        key = end + 1;
    }
    return number > INT64_MAX ? 0 : (int64_t)number / NS_PER_USEC;
}

static void read_kept(struct source *source, const struct code *code,
                      struct code_file_search *search, struct code_pieces *pieces) {
    AUTO_FREE char *path = code_lookup_path(code->module.key);
    AUTO(tree_file_release) struct tree_file file = {};
    if (!source->tree || source->tree->ops->open(source->tree, path, &file) < 0)
        return;
    code_file_read(file.bytes, search, pieces);
    vec_foreach(piece, &pieces->all)
        piece->address = image_address(code->image, piece->offset);
    code_pieces_sort(pieces);
}

/* An excerpt of a table has an extent of one byte for each address that it names. False if a
 * function is too large. */
static bool list_missing(const struct code *code, const struct code_file_search *search,
                         const struct code_pieces *found, struct code_pieces *missing) {
    bool all_fit = true;
    size_t total_bytes = 0;
    for (const uint64_t *offset = search->offsets; offset < search->offsets + search->count;
         offset++) {
        struct image_extent extent;
        if (code_pieces_find(found, *offset) || *offset > INT64_MAX ||
            (missing->all.len && code_piece_holds(vec_last(&missing->all), *offset)))
            continue;
        if (!image_find_extent(code->image, *offset, &extent) || extent.size_bytes == 1)
            extent = (struct image_extent){*offset};
        if (extent.size_bytes > MIN(CODE_PIECE_MAX_BYTES, CODE_PIECES_MAX_BYTES - total_bytes)) {
            all_fit = false;
            continue;
        }
        total_bytes += extent.size_bytes;
        vec_push(&missing->all,
                 {extent.offset, image_address(code->image, extent.offset), extent.size_bytes});
    }
    return all_fit;
}

static int ask_resolver(const struct source *source, struct resolver_batch batch,
                        const struct code_pieces *pieces, struct buffer *out, struct error *err) {
    AUTO(buffer_free) struct buffer request = {};
    code_pieces_put(pieces, &request);
    batch.pieces = request.data;
    batch.pieces_bytes = request.len;
    return source->resolver.resolve
               ? source->resolver.resolve(source->resolver.context, &batch, out, err)
               : error_set(err, ERROR_UNSUPPORTED, "this query reads no files of code");
}

static void read_file(const struct source *source, const struct code *code,
                      const struct code_pieces *missing, const struct observer *observer,
                      struct found_code *found, struct error *why) {
    const char *mapped = code->module.path;
    AUTO_FREE char *path = xasprintf("%.*s", (int)path_length_undeleted(mapped), mapped);
    struct debug_lookup_request request = {&code->module, code->image};
    struct resolver_batch batch = {debug_lookup_search(&source->resolver, &request, path),
                                   .observer = observer, .job = RESOLVE_CODE};
    batch.search.debuginfod = false;
    if (ask_resolver(source, batch, missing, &found->reply, why) < 0)
        return;
    struct cursor in = cursor_over(found->reply.data, found->reply.len);
    error_set(why, ERROR_FAILED, "%s", cursor_string(&in));
    int64_t modified_usec = cursor_zigzag(&in);
    found->built_usec = found->built_usec ?: MAX(modified_usec, 0);
    AUTO(code_pieces_free) struct code_pieces read = {};
    code_pieces_take(&read, &in);
    while (in.left) {
        uint64_t address = cursor_varint(&in), into = cursor_varint(&in);
        *table_put(&found->targets, &address, NULL) =
            (struct found_target){address, into, cursor_string(&in)};
    }
    if (in.failed)
        error_set(why, ERROR_FAILED, "the inspector gave a bad answer about the file");
    vec_foreach(piece, &read.all)
        if (piece->bytes && !in.failed)
            vec_push(&found->pieces.all, TAKE(*piece, (struct code_piece){}));
    code_pieces_sort(&found->pieces);
}

void code_lookup(struct source *source, const struct code *code, const uint64_t *offsets,
                 size_t count, const struct observer *observer, struct found_code *ret) {
    struct code_file_search search = {offsets, count, source->resolver.is_restricted,
                                      source->resolver.uid};
    ret->built_usec = modified_usec_of_key(code->module.key);
    read_kept(source, code, &search, &ret->pieces);
    AUTO(code_pieces_free) struct code_pieces missing = {};
    struct error why = {};
    bool all_fit = list_missing(code, &search, &ret->pieces, &missing);
    if (missing.all.len)
        read_file(source, code, &missing, observer, ret, &why);

    bool has_all = true;
    for (size_t i = 0; i < count; i++)
        has_all &= code_pieces_find(&ret->pieces, offsets[i]) != NULL;
    if (has_all)
        return;
    if (!all_fit)
        error_set(&ret->obstacle, ERROR_LIMIT, "the function is larger than %s",
                  human_size(CODE_PIECE_MAX_BYTES).text);
    else if (search.was_denied)
        error_set(&ret->obstacle, ERROR_DENIED, "you may not read the file; use sudo");
    else
        error_set(&ret->obstacle, ERROR_FAILED, "%s%s",
                  search.is_damaged ? "the recording's copy is damaged, and "
                  : source->tree    ? "the recording has no copy, and "
                                    : "",
                  why.message[0] ? why.message : "part of it cannot be read from the file");
}

void found_code_free(struct found_code *found) {
    code_pieces_free(&found->pieces);
    table_free(&found->targets);
    buffer_free(&found->reply);
}

int code_lookup_list(const struct source *source, const struct code_pieces *pieces,
                     enum resolver_job job, const struct observer *observer,
                     struct disassembly *ret, struct error *err) {
    struct resolver_batch batch = {.observer = observer, .job = job};
    int r = ask_resolver(source, batch, pieces, &ret->made, err);
    if (r >= 0 && !disassembly_parse(ret, pieces))
        return error_set(err, ERROR_FAILED, "the inspector gave a bad listing");
    return r;
}

bool code_lookup_target(const struct image *image, const struct code_piece *piece, uint64_t target,
                        uint64_t *ret_offset) {
    uint64_t offset = piece->offset + (target - piece->address);
    if (!target || (code_piece_holds(piece, offset) && offset != piece->offset) ||
        image_address(image, offset) != target)
        return false;
    *ret_offset = offset;
    return true;
}

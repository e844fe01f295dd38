#include "query/resolver.h"

#include "base/file.h"
#include "debuginfo/code_read.h"
#include "machine/disassembly.h"

static int shut_in(const struct resolver_sandbox *sandbox, uint64_t input_bytes,
                   struct error *err) {
    return sandbox ? sandbox->enter(sandbox->context, input_bytes, err) : 0;
}

static int answer_from_files(const struct resolver_batch *batch, const struct code_pieces *pieces,
                             const struct resolver_sandbox *sandbox, struct buffer *out,
                             struct error *err) {
    struct debug_search search = batch->search;
    search.addresses = batch->addresses;
    search.count = batch->count;
    search.wants_code = batch->job == RESOLVE_CODE;
    AUTO(debug_files_close) struct debug_files files;
    debug_find(&search, &files);
    uint64_t input_bytes = file_size_or_zero(files.fd) + file_size_or_zero(files.alt_fd);
    vec_foreach(contents, &files.splits)
        input_bytes += contents->len;
    int r = shut_in(sandbox, input_bytes, err);
    if (r >= 0 && search.wants_code)
        code_read(&files, pieces, out);
    else if (r >= 0)
        debug_read(&files, batch->addresses, batch->count, out);
    return r;
}

int resolver_answer(const struct resolver_batch *batch, const struct resolver_sandbox *sandbox,
                    struct buffer *out, struct error *err) {
    AUTO(code_pieces_free) struct code_pieces pieces = {};
    struct cursor in = cursor_over(batch->pieces, batch->pieces_bytes);
    code_pieces_take(&pieces, &in);
    if (batch->job == RESOLVE_DEBUG || batch->job == RESOLVE_CODE)
        return answer_from_files(batch, &pieces, sandbox, out, err);
    AUTO(disassembler_freep)
    struct disassembler *disassembler = batch->job == RESOLVE_LISTING ? disassembler_new() : NULL;
    int r = shut_in(sandbox, 0, err);
    if (r >= 0)
        disassembly_make(disassembler, &pieces, out);
    return r;
}

int resolve_in_process(void *context, const struct resolver_batch *batch, struct buffer *out,
                       struct error *err) {
    return resolver_answer(batch, NULL, out, err);
}

#include "query/resolver.h"

int resolve_in_process(void *context, const struct resolver_batch *batch, struct buffer *out,
                       struct error *err) {
    struct debug_search search = batch->search;
    search.addresses = batch->addresses;
    search.count = batch->count;
    AUTO(debug_files_close) struct debug_files files;
    debug_find(&search, &files);
    debug_read(&files, batch->addresses, batch->count, out);
    return 0;
}

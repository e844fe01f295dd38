/* A stored session, through a whole query. The input is a question's number and a bundle. */
#include "bundle.h"
#include "query/sources/stored.h"
#include "questions.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size_bytes) {
    struct cursor input = cursor_over(data, size_bytes);
    uint8_t question = cursor_u8(&input);
    AUTO(bundle_free) struct bundle bundle;
    bundle_read(&bundle, input);
    AUTO(source_freep) struct source *source = NULL;
    if (stored_open(bundle_tree(&bundle), &(struct stored_options){}, &source, NULL) >= 0)
        put_question(source, question);
    return 0;
}

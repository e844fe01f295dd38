/* A snapshot file, through a whole query. The input is a question's number, and a bundle to pack or
 * else the file itself. The bundle's "window" has two instants and the directory's strings, and
 * then any entries to add to the true ones; its "index" replaces the true one. */
#include "bundle.h"
#include "questions.h"

static void pack(const struct bundle *bundle, struct buffer *out) {
    AUTO(archive_writer_free) struct archive_writer writer = {};
    for (size_t i = 0; i < bundle->count; i++)
        archive_add(&writer, bundle->files[i].path, bundle->files[i].contents, out);

    struct cursor window = bundle_find(bundle, "window"), index = bundle_find(bundle, "index");
    struct archive_info info;
    info.since_usec = (int64_t)cursor_u64(&window);
    info.until_usec = (int64_t)cursor_u64(&window);
    const char **texts[] = {&info.session, &info.tail_cause, &info.host, &info.kernel,
                            &info.machine};
    for (size_t i = 0; i < ARRAY_LEN(texts); i++)
        *texts[i] = cursor_string(&window);
    buffer_put(&writer.directory, window.at, window.left);
    writer.file.index.len = index.left ? 0 : writer.file.index.len;
    buffer_put(&writer.file.index, index.at, index.left);
    archive_finish(&writer, &info, out);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size_bytes) {
    struct cursor input = cursor_over(data, size_bytes);
    uint8_t question = cursor_u8(&input);
    AUTO(buffer_free) struct buffer packed = {};
    AUTO(bundle_free) struct bundle bundle;
    bundle_read(&bundle, input);
    if (bundle.count)
        pack(&bundle, &packed);

    AUTO_CLOSE int fd = file_of(bundle.count ? cursor_over(packed.data, packed.len) : input);
    AUTO_FREE char *path = xasprintf("/proc/self/fd/%d", fd);
    AUTO(source_freep) struct source *source = NULL;
    if (!archive_recognise(fd) || input_open(path, &(struct input_options){}, &source, NULL) < 0)
        return 0;
    source->resolver = (struct debug_resolver){}; /* this machine's files are not the subject */
    put_question(source, question);
    return 0;
}

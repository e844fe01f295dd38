/* What an inspector hands to the daemon, and the kernel's list of symbols. The input is a bundle of
 * any of "images/code", "answer" and "kallsyms", and of 64-bit "offsets" to look up. */
#include "bundle.h"
#include "debuginfo/debug.h"
#include "lookups.h"

#define MAX_OFFSETS 64

static void use_image(struct image *image, struct cursor offsets) {
    touch(image_build_id(image)->bytes, image_build_id(image)->size_bytes);
    touch_text(image_debug_link(image)->name);
    image_kernel_symbol(image, "_text");
    for (size_t i = 0; i < MAX_OFFSETS && offsets.left; i++)
        look_up(image, cursor_u64(&offsets));
}

static void read_table(struct cursor table, struct cursor offsets) {
    AUTO(image_unrefp) struct image *image = NULL;
    if (image_borrow_table(table.at, table.left, &image, NULL) >= 0)
        use_image(image, offsets);
}

static void read_kallsyms(struct cursor list, struct cursor offsets) {
    AUTO_CLOSE int fd = file_of(list);
    AUTO(buffer_free) struct buffer table = {};
    AUTO(image_unrefp) struct image *image = NULL;
    struct error err;
    if (image_build_kernel_table(fd, &table, NULL) < 0)
        return;
    require(image_borrow_table(table.data, table.len, &image, &err) >= 0, "%s", err.message);
    use_image(image, offsets);
}

static void read_answer(struct cursor bytes, size_t count) {
    AUTO(debug_answer_free) struct debug_answer answer = {};
    if (debug_answer_parse(&answer, bytes.at, bytes.left, count, NULL) < 0)
        return;
    touch_text(answer.obstacle);
    require(answer.places.len == count, "%zu places", answer.places.len);
    vec_foreach(place, &answer.places)
        require(place->symbol < answer.texts.len && place->frame_count <= DEBUG_MAX_DEPTH &&
                    place->first_frame + place->frame_count <= answer.frames.len,
                "a place is out of range");
    vec_foreach(frame, &answer.frames)
        require(MAX(frame->function, frame->file) < answer.texts.len, "a frame is out of range");
    vec_foreach(text, &answer.texts)
        touch_text(*text);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size_bytes) {
    AUTO(bundle_free) struct bundle bundle;
    bundle_read(&bundle, cursor_over(data, size_bytes));
    struct cursor offsets = bundle_find(&bundle, "offsets");
    read_table(bundle_find(&bundle, "images/code"), offsets);
    read_answer(bundle_find(&bundle, "answer"), offsets.left / sizeof(uint64_t));
    struct cursor list = bundle_find(&bundle, "kallsyms");
    if (list.left)
        read_kallsyms(list, offsets);
    return 0;
}

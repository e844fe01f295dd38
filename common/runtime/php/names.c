#include "runtime/php/names.h"

#define TOP_LEVEL_NAME "{main}"
#define INTERNAL_FILE "[internal function]"
#define CLOSURE_NAME "{closure}"
#define LOCATED_CLOSURE_PREFIX "{closure:"

struct naming {
    struct runtime_process *process;
    const struct php_layout *layout;
    const struct php_probed_frame *frame;
};

/* Freeing a string overwrites its type. */
static bool is_string(const struct php_string_header *header) {
    return (header->type & ~(uint32_t)PHP_STRING_FLAGS) == PHP_STRING_TYPE && header->length_bytes;
}

/* A worker has not mapped a page of opcache's memory until it has touched it, and the probe cannot
 * read such a page. Reading it from outside maps it, so this is needed once for each page.
 *
 * It accepts only a string that outlives requests, and only if the frame's instruction is still
 * where it was. That catches a reset of opcache since the sample, unless the same instruction has
 * been compiled to the same address again. */
static bool read_lasting_text(const struct naming *naming, uint64_t address, char *out,
                              size_t room_bytes) {
    struct runtime_process *process = naming->process;
    const struct php_probed_frame *frame = naming->frame;
    struct php_string_header header;
    runtime_read(process, address, &header, sizeof(header));
    size_t size_bytes = MIN(header.length_bytes, room_bytes - 1);
    if (!is_string(&header) || (~header.type & PHP_STRING_IS_LASTING) ||
        !runtime_read(process, address + sizeof(header), out, size_bytes))
        return false;
    out[size_bytes] = '\0';
    return frame->type == PHP_INTERNAL_FUNCTION ||
           (frame->line_word &&
            runtime_read_u64(process, frame->opline + naming->layout->opline_line) ==
                frame->line_word);
}

/* The name of an anonymous class has a NUL in it, and PHP too shows it only that far. */
static bool get_text(const struct naming *naming, struct php_probed_string string, char *out,
                     size_t room_bytes) {
    struct php_string_header header;
    cursor_read(&string.copy, &header, sizeof(header));
    if (!header.type)
        return read_lasting_text(naming, string.address, out, room_bytes);
    size_t size_bytes = MIN(string.copy.left, room_bytes - 1);
    cursor_read(&string.copy, out, size_bytes);
    out[size_bytes] = '\0';
    return is_string(&header);
}

static bool get_class_name(const struct naming *naming, char out[RUNTIME_NAME_BYTES]) {
    struct php_probed_string name = naming->frame->class_name;
    if (!name.address)
        name.address =
            runtime_read_u64(naming->process, naming->frame->class + naming->layout->class_name);
    return get_text(naming, name, out, RUNTIME_NAME_BYTES);
}

/* A closure's name has its namespace before 8.4, which the class has too. Since then it has the
 * function that declares it, with the class. */
static bool get_full_name(const struct naming *naming, char out[2 * RUNTIME_NAME_BYTES + 1]) {
    char name[RUNTIME_NAME_BYTES];
    if (!get_text(naming, naming->frame->name, name, sizeof(name)))
        return false;
    const char *shown = name;
    if (naming->frame->class &&
        strncmp(name, LOCATED_CLOSURE_PREFIX, strlen(LOCATED_CLOSURE_PREFIX)) != 0) {
        if (!get_class_name(naming, out))
            return false;
        out = stpcpy(out + strlen(out), "::");
        shown = strstr(name, "\\" CLOSURE_NAME) ? CLOSURE_NAME : name;
    }
    memcpy(out, shown, strlen(shown) + 1);
    return true;
}

struct runtime_function *php_name_function(struct runtime_process *process,
                                           const struct php_layout *layout,
                                           const struct php_probed_frame *frame) {
    struct naming naming = {process, layout, frame};
    char name[2 * RUNTIME_NAME_BYTES + 1], file[RUNTIME_PATH_BYTES];
    if (frame->type == PHP_INTERNAL_FUNCTION)
        return get_full_name(&naming, name) ? runtime_function(process, name, INTERNAL_FILE, 0)
                                            : NULL;
    if ((frame->type != PHP_USER_FUNCTION && frame->type != PHP_EVAL_CODE) ||
        !get_text(&naming, frame->file, file, sizeof(file)) ||
        (frame->name.address && !get_full_name(&naming, name)))
        return NULL;
    return runtime_function(process, frame->name.address ? name : TOP_LEVEL_NAME, file,
                            frame->first_line);
}

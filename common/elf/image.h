/* What symbolization and unwinding need from one file of code: load segments, functions and CFI.
 *
 * Code is addressed by its offset in the file, which is the same in every process. Kernel images
 * are addressed by kernel address. An image is reference-counted, gives the same answer for as long
 * as it lives, and may be used from any number of threads at once.
 *
 * A table is the stored form of an image. The daemon only ever opens tables, which its inspector
 * has made; a perf.data report reads ELF files itself, and works out only what it is asked. */
#pragma once

#include "base/buffer.h"
#include "base/error.h"

#define BUILD_ID_MAX_BYTES 32

/* `size_bytes` is 0 for a file without one. Unused bytes are zero. */
struct build_id {
    uint8_t bytes[BUILD_ID_MAX_BYTES];
    uint32_t size_bytes;
};

/* What .gnu_debuglink says. The name is empty if there is none, and unused bytes are zero. */
struct debug_link {
    uint32_t crc;
    char name[256];
};

struct image_function {
    const char *name; /* as in the file, so mangled, and perhaps several (folded.h); NULL if only an
                         CFI rule marks it out */
    const char *module; /* a kernel module, such as "ext4", or an archive's member; or NULL */
    uint64_t start;     /* its address in the file's own layout, as nm and objdump show it */
};

/* The start of a run of code for all of which image_find_function() gives one answer. */
struct image_extent {
    uint64_t offset;
    uint32_t size_bytes;
    bool is_named;
};

struct image;

/* Each appends a table to `out`. `debug_fd` is a separate debug file for the same build, or -1. */
int image_build_table(int elf_fd, int debug_fd, struct buffer *out, struct error *err);
int image_build_kernel_table(int kallsyms_fd, struct buffer *out, struct error *err);

/* Appends a table that names each of `offsets` as `image` names it with `bias` added, and no more.
 */
int image_build_excerpt(struct image *image, uint64_t bias, const uint64_t *offsets, size_t count,
                        struct buffer *out, struct error *err);

/* A table is checked like any other input. None of these keeps a descriptor that it is given. */
int image_open_table(int fd, struct image **ret, struct error *err);
int image_borrow_table(const void *data, size_t size_bytes, struct image **ret, struct error *err);

/* Where image_open_table() has mapped the table. `ret_size_bytes` may be NULL. */
void *image_table_mapping(const struct image *image, size_t *ret_size_bytes);

/* Reads the headers now. Symbols and CFI are read when they are first needed. Like
 * image_build_table(), it also takes a zip archive of ELF files. */
int image_open_elf(int elf_fd, int debug_fd, struct image **ret, struct error *err);

/* -EPERM if the list hides its addresses. */
int image_open_kallsyms(int kallsyms_fd, struct image **ret, struct error *err);

struct image *image_ref(struct image *image);
void image_unref(struct image *image);
DEFINE_AUTO(struct image *, image_unref)

const struct build_id *image_build_id(const struct image *image);
const struct debug_link *image_debug_link(const struct image *image);

/* Whether it was made with a separate debug file. */
bool image_has_debug_symbols(const struct image *image);

/* False if neither a symbol nor a CFI rule covers `offset`: a neighbour is never offered. The
 * strings live as long as the image. */
bool image_find_function(struct image *image, uint64_t offset, struct image_function *ret);

/* Whether a table has a function of this name. It searches all of the names. */
bool image_table_has_name(const struct image *image, const char *name);

bool image_find_extent(struct image *image, uint64_t offset, struct image_extent *ret);

/* Reads now what would otherwise be read when it is first needed. */
void image_load(struct image *image);

/* The address of `offset` in the file's own layout; `offset` itself if no segment holds it. */
uint64_t image_address(const struct image *image, uint64_t offset);

/* The address of a kernel image's symbol, such as "_text"; 0 if it has none of that name. */
uint64_t image_kernel_symbol(const struct image *image, const char *name);

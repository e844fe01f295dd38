/* What tells one file, and one state of it, from every other; and the table keys made of that. */
#pragma once

#include "images/image_cache.h"
#include "images/inspector.h"
#include "proc/maps.h"

/* What may be assumed about a kind of file system. */
enum filesystem_trait {
    FS_LOCAL = 1 << 0,         /* answers without the help of a server or a user's program */
    FS_OWN_TIMES = 1 << 1,     /* the kernel sets the ctime: it does not come with an image */
    FS_OTHER_NUMBERS = 1 << 2, /* stat() and a mapping may disagree on device and inode */
    FS_SUBVOLUMES = 1 << 3,    /* a mapping's device and inode may fit several files */
    FS_STACKED = 1 << 4,       /* a mapping may be described by the file underneath */
};

/* Times are by the wall clock. */
struct identity {
    struct file_id id;
    uint64_t size_bytes, mount_id, filesystem;
    int64_t mtime_ns, ctime_ns, birth_ns; /* birth_ns is 0 if it is not recorded */
    uint32_t owner, links, mode, traits;
};

/* False too where the kernel tells of no mounts, as before Linux 5.8. */
static inline bool identity_same_mount(const struct identity *a, const struct identity *b) {
    return a->mount_id && a->mount_id == b->mount_id;
}

struct table_key {
    char text[SHARED_FILE_NAME_BYTES]; /* padded with NULs */
};

/* Something to make a table of. */
struct subject {
    enum inspector_source source;
    struct table_key key;
    int fd;                   /* O_PATH, for SOURCE_FILE; otherwise -1 */
    struct identity identity; /* for SOURCE_FILE */
    /* For SOURCE_FILE, where its debug file may be. Without a path, `root_fd` means nothing. */
    char *path;
    int root_fd; /* O_PATH, or -1 */
};

/* Releases the descriptors and the path. May wait for a file system. */
void subject_close(struct subject *subject);

/* A file can claim any time at all, so this saturates, at about the years 1843 and 2096. */
int64_t file_time_ns(int64_t seconds, int64_t nanoseconds);

int identify_file(int fd, struct identity *ret);

/* Files are stamped by a coarse clock. This is the latest instant at which the change that set the
 * ctime can really have happened, and after which any change sets another. */
int64_t identity_quiet_since_ns(const struct identity *identity);

/* debug_find() knows a file again by the five numbers that this starts with. */
struct table_key key_of_file(const struct identity *identity, const char *boot_id);

/* What to store a table under. That is its key, unless the key holds for only one mount. Each
 * container of an image has a mount of its own, and they all get one name. */
struct table_key name_of_table(const struct subject *subject, const struct image *table);

/* The key for a module whose table has that name. It starts with the same five numbers. */
struct table_key key_with_name(const struct table_key *key, const char *name);

struct table_key key_of_vdso(const char *boot_id);

/* Changes whenever a module or a BPF program is loaded or unloaded. Reads all of kallsyms. */
struct table_key key_of_kernel(const char *boot_id);

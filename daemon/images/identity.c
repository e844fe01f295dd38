#include "images/identity.h"

#include <linux/magic.h>
#include <stdio.h>
#include <sys/stat.h>
#include <sys/sysmacros.h>
#include <sys/vfs.h>
#include <xxhash.h>

#include "base/file.h"
#include "base/md5.h"
#include "base/text.h"
#include "store/layout.h"

#define ZFS_MAGIC 0x2fc12fc1

/* Since Linux 6.8. Older kernels ignore it, and give an id that is reused after an unmount. */
#ifndef STATX_MNT_ID_UNIQUE
#define STATX_MNT_ID_UNIQUE 0x4000U
#endif

DEFINE_AUTO(FILE *, fclose)

static uint32_t traits_of(uint64_t filesystem) {
    static const struct {
        uint32_t magic, traits;
    } known[] = {
        {EXT4_SUPER_MAGIC, FS_LOCAL | FS_OWN_TIMES},
        {XFS_SUPER_MAGIC, FS_LOCAL | FS_OWN_TIMES},
        {F2FS_SUPER_MAGIC, FS_LOCAL | FS_OWN_TIMES},
        {ZFS_MAGIC, FS_LOCAL | FS_OWN_TIMES},
        {TMPFS_MAGIC, FS_LOCAL | FS_OWN_TIMES},
        {BTRFS_SUPER_MAGIC, FS_LOCAL | FS_OWN_TIMES | FS_OTHER_NUMBERS | FS_SUBVOLUMES},
        {OVERLAYFS_SUPER_MAGIC, FS_LOCAL | FS_OTHER_NUMBERS | FS_STACKED},
        {SQUASHFS_MAGIC, FS_LOCAL},
        {EROFS_SUPER_MAGIC_V1, FS_LOCAL},
    };
    for (size_t i = 0; i < ARRAY_LEN(known); i++)
        if (known[i].magic == filesystem)
            return known[i].traits;
    return 0;
}

int64_t file_time_ns(int64_t seconds, int64_t nanoseconds) {
    const int64_t max_seconds = 4000000000;
    return CLAMP(seconds, -max_seconds, max_seconds) * NS_PER_SEC + nanoseconds;
}

static int64_t stamp_ns(struct statx_timestamp stamp) {
    return file_time_ns(stamp.tv_sec, stamp.tv_nsec);
}

int identify_file(int fd, struct identity *ret) {
    struct statx st;
    struct statfs fs;
    unsigned wanted = STATX_BASIC_STATS | STATX_BTIME | STATX_MNT_ID | STATX_MNT_ID_UNIQUE;
    if (statx(fd, "", AT_EMPTY_PATH, wanted, &st) < 0 || fstatfs(fd, &fs) < 0)
        return -errno;
    *ret = (struct identity){
        .id = {makedev(st.stx_dev_major, st.stx_dev_minor), st.stx_ino},
        .size_bytes = st.stx_size,
        .mount_id = st.stx_mnt_id,
        .filesystem = (uint32_t)fs.f_type,
        .mtime_ns = stamp_ns(st.stx_mtime),
        .ctime_ns = stamp_ns(st.stx_ctime),
        .birth_ns = st.stx_mask & STATX_BTIME ? stamp_ns(st.stx_btime) : 0,
        .owner = st.stx_uid,
        .links = st.stx_nlink,
        .mode = st.stx_mode,
        .traits = traits_of((uint32_t)fs.f_type),
    };
    return 0;
}

void subject_close(struct subject *subject) {
    closep(&subject->fd);
    if (subject->path)
        closep(&subject->root_fd);
    subject->fd = -1;
    free(TAKE_PTR(subject->path));
}

int64_t identity_quiet_since_ns(const struct identity *identity) {
    struct timespec tick;
    clock_getres(CLOCK_REALTIME_COARSE, &tick);
    bool whole_seconds = identity->ctime_ns % NS_PER_SEC == 0;
    /* Two ticks, as the tick itself may come late. */
    return identity->ctime_ns + 2 * tick.tv_nsec + (whole_seconds ? NS_PER_SEC : 0);
}

/* Every key depends on perfd's version, so that a better inspector replaces older tables. */
static uint64_t digest(const char *text) {
    return XXH3_64bits_withSeed(text, strlen(text),
                                XXH3_64bits(PERFD_VERSION, strlen(PERFD_VERSION)));
}

struct table_key key_of_file(const struct identity *identity, const char *boot_id) {
    /* Where an image or a user's program supplies the times, the next mount to get this device
     * number can show the same numbers for other contents. */
    bool lasting = identity->traits & FS_OWN_TIMES;
    char rest[160];
    snprintf(rest, sizeof(rest), "%" PRIx64 " %" PRIx32 " %" PRIx64 " %" PRIx64 " %s",
             identity->filesystem, identity->owner, (uint64_t)identity->birth_ns,
             lasting ? 0 : identity->mount_id, lasting ? "" : boot_id);
    struct table_key key = {};
    snprintf(key.text, sizeof(key.text),
             "%" PRIx64 "-%" PRIx64 "-%" PRIx64 "-%" PRIx64 "-%" PRIx64 "-%016" PRIx64,
             identity->id.device, identity->id.inode, identity->size_bytes,
             (uint64_t)identity->mtime_ns, (uint64_t)identity->ctime_ns, digest(rest));
    return key;
}

/* Only a file with the very same table can have the name, since no second input is known for a
 * given MD5. The file's numbers keep apart the code of files that differ only in instructions. */
struct table_key name_of_table(const struct subject *subject, const struct image *table) {
    const struct identity *identity = &subject->identity;
    if (subject->source != SOURCE_FILE || identity->traits & FS_OWN_TIMES)
        return subject->key;
    size_t size_bytes;
    const void *bytes = image_table_mapping(table, &size_bytes);
    struct md5 md5 = md5_of(bytes, size_bytes);
    const uint64_t numbers[] = {identity->id.inode,           identity->size_bytes,
                                identity->filesystem,         identity->owner,
                                (uint64_t)identity->mtime_ns, (uint64_t)identity->ctime_ns};
    AUTO(buffer_free) struct buffer text = {};
    buffer_put(&text, &md5, sizeof(md5));
    buffer_put(&text, numbers, sizeof(numbers));
    md5 = md5_of(text.data, TAKE(text.len, 0));
    text_append_hex(&text, md5.bytes, sizeof(md5.bytes));
    struct table_key name = {};
    memcpy(name.text, text.data, text.len);
    return name;
}

struct table_key key_with_name(const struct table_key *key, const char *name) {
    if (streq(key->text, name))
        return *key;
    struct table_key named = {};
    snprintf(named.text, sizeof(named.text), "%.*s-%c%.32s",
             (int)(strrchr(key->text, '-') - key->text), key->text, KEY_NAME_SEPARATOR, name);
    return named;
}

struct table_key key_of_vdso(const char *boot_id) {
    struct table_key key = {};
    snprintf(key.text, sizeof(key.text), "vdso-%s-%016" PRIx64, boot_id, digest(""));
    return key;
}

struct table_key key_of_kernel(const char *boot_id) {
    /* What is not part of the kernel proper ends in its owner, such as [ext4] or [bpf]. If the list
     * cannot be read, the inspector will say why. */
    AUTO(fclosep) FILE *list = fopen("/proc/kallsyms", "re");
    AUTO_FREE char *line = NULL;
    size_t capacity = 0;
    uint64_t loaded = digest("");
    for (ssize_t length; list && (length = getline(&line, &capacity, list)) > 0;)
        if (strchr(line, '['))
            loaded = XXH3_64bits_withSeed(line, (size_t)length, loaded);
    struct table_key key = {};
    snprintf(key.text, sizeof(key.text), "kernel-%s-%016" PRIx64, boot_id, loaded);
    return key;
}

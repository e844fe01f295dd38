#include "proc/procfs.h"

#include <stdio.h>
#include <sys/stat.h>
#include <sys/sysmacros.h>

#include "base/clock.h"
#include "base/file.h"
#include "base/text.h"
#include "proc/maps.h"

/* Fields of /proc/PID/stat, as proc(5) numbers them. */
enum {
    STAT_STATE = 3,
    STAT_PARENT = 4,
    STAT_FLAGS = 9,
    STAT_STARTED = 22
};
#define FLAG_EXITING 0x4

static int read_task_file(int32_t pid, int32_t tid, const char *name, struct buffer *out) {
    char path[64];
    snprintf(path, sizeof(path), "/proc/%" PRId32 "/task/%" PRId32 "/%s", pid, tid, name);
    return file_read(AT_FDCWD, path, MAPS_MAX_BYTES, out);
}

int procfs_stat(int32_t pid, int32_t tid, struct buffer *scratch, struct proc_stat *ret) {
    int r = read_task_file(pid, tid, "stat", scratch);
    if (r < 0)
        return r;
    /* The name may hold anything, brackets included, but nothing after it does. */
    char *text = buffer_text(scratch), *open = strchr(text, '('), *close = strrchr(text, ')');
    if (!open || !close || close < open || close[1] != ' ')
        return -ESRCH;
    struct proc_stat stat = {};
    memcpy(stat.comm, open + 1, MIN((size_t)(close - open - 1), COMM_BYTES - 1));

    char *rest = close + 2;
    for (int field = STAT_STATE; field <= STAT_STARTED; field++) {
        const char *word = strsep(&rest, " ");
        if (!word)
            return -ESRCH;
        if (field == STAT_PARENT)
            stat.parent_pid = (int32_t)strtol(word, NULL, 10);
        else if (field == STAT_FLAGS)
            stat.dead = strtoul(word, NULL, 10) & FLAG_EXITING;
        else if (field == STAT_STARTED)
            stat.started_ns = strtoll(word, NULL, 10) * (NS_PER_SEC / sysconf(_SC_CLK_TCK));
    }
    *ret = stat;
    return 0;
}

int procfs_comm(int32_t tid, struct buffer *scratch, char ret[COMM_BYTES]) {
    int r = read_task_file(tid, tid, "comm", scratch);
    if (r < 0 || !scratch->len)
        return r < 0 ? r : -ESRCH;
    scratch->len--; /* the newline */
    snprintf(ret, COMM_BYTES, "%.*s", COMM_BYTES - 1, buffer_text(scratch));
    return 0;
}

/* Reads the real, effective and saved ids that follow `label`. True if they are all the same. */
static bool read_ids(char *status, const char *label, uint32_t ids[3]) {
    char *at = strstr(status, label);
    at = at ? at + strlen(label) : NULL;
    for (size_t i = 0; i < 3; i++)
        ids[i] = at ? (uint32_t)strtoul(at, &at, 10) : UINT32_MAX;
    return ids[0] == ids[1] && ids[0] == ids[2];
}

/* The files of a process that is not dumpable belong to root. */
static bool is_dumpable(int32_t tid, uint32_t uid) {
    char path[32];
    struct stat status;
    snprintf(path, sizeof(path), "/proc/%" PRId32 "/status", tid);
    return stat(path, &status) == 0 && status.st_uid == uid;
}

/* The files of a thread that has given up its memory on exit belong to root too. */
bool procfs_is_undumpable(int32_t tid) {
    AUTO(buffer_free) struct buffer sizes = {};
    return is_dumpable(tid, 0) && read_task_file(tid, tid, "statm", &sizes) >= 0 &&
           !after_prefix(buffer_text(&sizes), "0 ");
}

static uint64_t read_number(const char *status, const char *label) {
    const char *at = strstr(status, label);
    return at ? strtoull(at + strlen(label), NULL, 10) : 0;
}

int procfs_status(int32_t tid, struct buffer *scratch, struct proc_status *ret) {
    int r = read_task_file(tid, tid, "status", scratch);
    if (r < 0)
        return r;
    char *text = buffer_text(scratch), *capabilities = strstr(text, "\nCapPrm:");
    if (!capabilities)
        return -ESRCH;
    uint32_t uids[3], gids[3];
    bool one_user = read_ids(text, "\nUid:", uids), one_group = read_ids(text, "\nGid:", gids);
    bool is_plain = one_user && one_group &&
                    strtoull(capabilities + strlen("\nCapPrm:"), NULL, 16) == 0 &&
                    is_dumpable(tid, uids[0]);
    *ret = (struct proc_status){
        .pid = (int32_t)read_number(text, "\nTgid:"),
        .uid = uids[0],
        .effective_uid = uids[1],
        .owner = {is_plain ? uids[0] : UINT32_MAX, is_plain ? gids[0] : UINT32_MAX},
        .parent_pid = (int32_t)read_number(text, "\nPPid:"),
        .is_running = strstr(text, "\nState:\tR") != NULL,
        .switches = read_number(text, "\nvoluntary_ctxt_switches:") +
                    read_number(text, "\nnonvoluntary_ctxt_switches:"),
    };
    return 0;
}

int procfs_resident(int32_t tid, struct proc_memory *ret) {
    char text[160], *at = text;
    snprintf(text, sizeof(text), "/proc/%" PRId32 "/statm", tid);
    AUTO_CLOSE int fd = open(text, O_RDONLY | O_CLOEXEC);
    ssize_t length = fd < 0 ? -1 : read(fd, text, sizeof(text) - 1);
    if (length < 0)
        return -errno;
    text[length] = '\0';
    uint64_t pages[3]; /* mapped, resident, and those of them that are of files */
    for (size_t i = 0; i < ARRAY_LEN(pages); i++)
        pages[i] = strtoull(at, &at, 10);
    if (!pages[0])
        return -ESRCH;
    ret->anonymous_bytes = (pages[1] - MIN(pages[2], pages[1])) * (uint64_t)getpagesize();
    ret->file_bytes = pages[2] * (uint64_t)getpagesize();
    return 0;
}

int procfs_memory(int32_t tid, struct buffer *scratch, struct proc_memory *ret) {
    int r = read_task_file(tid, tid, "status", scratch);
    if (r < 0)
        return r;
    char *text = buffer_text(scratch);
    if (!strstr(text, "\nRssAnon:"))
        return -ESRCH;
    *ret = (struct proc_memory){
        read_number(text, "\nRssAnon:") * KIB,
        (read_number(text, "\nRssFile:") + read_number(text, "\nRssShmem:")) * KIB,
        read_number(text, "\nVmSwap:") * KIB,
    };
    return 0;
}

const char *procfs_cgroup(int32_t pid, int32_t tid, struct buffer *scratch) {
    if (read_task_file(pid, tid, "cgroup", scratch) < 0)
        return "";
    for (char *rest = buffer_text(scratch); rest;) {
        const char *path = after_prefix(strsep(&rest, "\n"), "0::");
        if (path)
            return path;
    }
    return "";
}

static int list_ids(const char *path, struct proc_ids *ids) {
    ids->all.len = 0;
    AUTO(closedirp) DIR *dir = file_open_dir(AT_FDCWD, path);
    if (!dir)
        return -errno;
    uint64_t id;
    for (const char *name; (name = file_next_name(dir));)
        if (text_to_u64(name, 10, INT32_MAX, &id) >= 0)
            vec_push(&ids->all, (int32_t)id);
    return 0;
}

int procfs_processes(struct proc_ids *ids) {
    return list_ids("/proc", ids);
}

int procfs_threads(int32_t pid, struct proc_ids *ids) {
    char path[32];
    snprintf(path, sizeof(path), "/proc/%" PRId32 "/task", pid);
    return list_ids(path, ids);
}

int procfs_mappings(int32_t pid, int32_t tid, struct buffer *scratch,
                    void (*visit)(void *context, const struct sideband_record *sideband),
                    void *context) {
    int r = read_task_file(pid, tid, "maps", scratch);
    if (r < 0)
        return r;
    struct sideband_record sideband = {
        .kind = SIDEBAND_MAP,
        .pid = pid,
        .tid = tid,
        .time_ns = monotonic_ns(),
        .map = {.mode = PERF_RECORD_MISC_USER, .executable = true},
    };
    AUTO(vec_free) VEC(struct maps_line) lines = {};
    struct maps_line next;
    for (char *rest = buffer_text(scratch); maps_next(&rest, &next);)
        if (next.readable || next.executable)
            vec_push(&lines, next);
    maps_restore_moved(lines.items, lines.len);
    vec_foreach(line, &lines) {
        if (!line->executable || streq(line->path, "[vsyscall]"))
            continue;
        sideband.map.start = line->start;
        sideband.map.length = line->end - line->start;
        sideband.map.offset = line->offset;
        sideband.map.major = major(line->id.device);
        sideband.map.minor = minor(line->id.device);
        sideband.map.inode = line->id.inode;
        sideband.text = line->path[0] ? line->path : "//anon";
        visit(context, &sideband);
    }
    return 0;
}

int procfs_boot_id(char ret[BOOT_ID_BYTES], struct error *err) {
    static const char path[] = "/proc/sys/kernel/random/boot_id";
    AUTO(buffer_free) struct buffer id = {};
    int r = file_read(AT_FDCWD, path, KIB, &id);
    if (r < 0)
        return error_errno(err, r, "cannot read %s", path);
    snprintf(ret, BOOT_ID_BYTES, "%.36s", buffer_text(&id));
    return 0;
}

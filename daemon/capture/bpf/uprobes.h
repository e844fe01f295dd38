/* Puts a BPF program on places in a file, for one process. Each attachment is a descriptor, so none
 * outlives the daemon. All of this can wait for any process that maps the file.
 *
 * There are two ways. A link takes all places at once. A perf event takes one, and closing it waits
 * tens of milliseconds, but Linux 6.1 has nothing else. */
#pragma once

#include "base/vec.h"

/* BPF_TRACE_UPROBE_MULTI, for the programs of links. */
#define UPROBE_LINK_TYPE 48

typedef VEC(int) fd_list;

struct uprobe_places {
    int file_fd;
    bool at_return;
    size_t count;
    const uint64_t *offsets, *cookies;
};

/* Whether the kernel has links, and lets them cover all threads of a process. */
bool uprobes_have_links(void);

/* From Linux 6.11 a uretprobe makes a system call, and at first a seccomp filter could refuse that,
 * which kills the process. `release` is as from uname(2). */
bool uprobes_returns_are_safe(const char *release);

/* Both append to `fds`, also when they fail. The probes last as long as the thread does. */
int uprobes_link(int program_fd, int32_t pid, const struct uprobe_places *places, fd_list *fds);
int uprobes_open_events(int program_fd, int32_t tid, const struct uprobe_places *places,
                        fd_list *fds);

/* The last first. */
void uprobes_close(fd_list *fds);

/* Stands in for this folder in a build without BPF. */
#include "capture/bpf/heap_program.h"

struct event_source *bpf_source_new(struct event_source *perf, struct error *err) {
    error_set(err, ERROR_UNSUPPORTED, "perfd was built without libbpf, clang or bpftool");
    return NULL;
}

/* Without that source there is never a program to give these. */

int heap_program_load(struct event_source *bpf, struct heap_listener *listener,
                      struct heap_program **ret, struct error *err) {
    return -ENOSYS;
}

void heap_program_free(struct heap_program *program) {
}

int heap_program_open(struct heap_program *program, session_mask session, struct error *err) {
    return -ENOSYS;
}

struct stack_limits heap_stack_limits(const struct capture_request *request) {
    return (struct stack_limits){};
}

int heap_program_attach(const struct heap_program *program, struct probe_target target, int file_fd,
                        const site_list *sites, fd_list *fds) {
    return -ENOSYS;
}

void heap_program_clear(const struct heap_program *program, uint16_t slot) {
}

void uprobes_close(fd_list *fds) {
}

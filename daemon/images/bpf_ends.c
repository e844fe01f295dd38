#include "images/bpf_ends.h"

#include <linux/bpf.h>
#include <sys/syscall.h>

/* The kernel's limit for one program. */
#define MAX_FUNCTIONS 256

static int call_bpf(enum bpf_cmd command, union bpf_attr *attr) {
    return (int)syscall(SYS_bpf, command, attr, sizeof(*attr));
}

static void append_program(struct buffer *kallsyms, uint32_t id) {
    union bpf_attr attr;
    memset(&attr, 0, sizeof(attr));
    attr.prog_id = id;
    AUTO_CLOSE int fd = call_bpf(BPF_PROG_GET_FD_BY_ID, &attr);

    uint64_t starts[MAX_FUNCTIONS] = {};
    uint32_t sizes_bytes[MAX_FUNCTIONS] = {};
    struct bpf_prog_info info = {
        .nr_jited_ksyms = MAX_FUNCTIONS,
        .nr_jited_func_lens = MAX_FUNCTIONS,
        .jited_ksyms = (uintptr_t)starts,
        .jited_func_lens = (uintptr_t)sizes_bytes,
    };
    attr.info.bpf_fd = (uint32_t)fd;
    attr.info.info_len = sizeof(info);
    attr.info.info = (uintptr_t)&info;
    if (fd < 0 || call_bpf(BPF_OBJ_GET_INFO_BY_FD, &attr) < 0)
        return;
    for (size_t i = 0; i < MAX_FUNCTIONS && starts[i] && sizes_bytes[i]; i++)
        buffer_printf(kallsyms, "%" PRIx64 " d end\t[bpf]\n", starts[i] + sizes_bytes[i]);
}

void bpf_ends_append(struct buffer *kallsyms) {
    union bpf_attr attr;
    memset(&attr, 0, sizeof(attr));
    for (; call_bpf(BPF_PROG_GET_NEXT_ID, &attr) == 0; attr.start_id = attr.next_id)
        append_program(kallsyms, attr.next_id);
}

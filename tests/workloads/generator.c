/* Generates code and runs it, as a JIT compiler does, and has the kernel do the same. The test
 * writes the map. Commands, each with one number:
 *
 *   anonymous, memfd  makes a new copy of the code in such memory, and answers with its address
 *   run MS            spins in the latest copy
 *   child MS          a child does that, and the answer is its id
 *   replace           as anonymous, but where the code of the library $LIBRARY was just unloaded
 *   beside            as anonymous, but just above a second mapping of this program's own file
 *   alternate LINES   two functions take turns at the latest copy, and this program writes their
 *                     map, flushing it after so many lines; with 0, that is left to stdio
 *   evict             puts other bytes around the latest copy, as another function would
 *   dump              announces the file jit-PID.dump of its directory, by mapping it
 *   become UID        changes its user
 *   load NUMBER       loads the BPF program filter_NUMBER, unloading the last; -1 if it cannot
 *   filter MS         has the kernel run that program
 *   exec              starts this program anew */
#include <dlfcn.h>
#include <fcntl.h>
#include <linux/bpf.h>
#include <sys/syscall.h>
#include <sys/wait.h>

#include "workload.h"

#define CODE_BYTES 4096
#define CODE_OFFSET 8192
#define FILTER_STEPS 2000
#define TURNS 24
#define TURN_NS (15 * MSEC)
#define LAST_TURN_NS (150 * MSEC)

/* void count_down(long count), with a frame pointer. */
#if defined(__x86_64__)
static const uint8_t count_down[] = {
    0x55,             /* push %rbp */
    0x48, 0x89, 0xe5, /* mov %rsp, %rbp */
    0x48, 0xff, 0xcf, /* dec %rdi */
    0x75, 0xfb,       /* jnz to the dec */
    0x5d,             /* pop %rbp */
    0xc3,             /* ret */
};
#else
static const uint32_t count_down[] = {
    0xa9bf7bfd, /* stp x29, x30, [sp, -16]! */
    0x910003fd, /* mov x29, sp */
    0xf1000400, /* subs x0, x0, 1 */
    0x54ffffe1, /* b.ne to the subs */
    0xa8c17bfd, /* ldp x29, x30, [sp], 16 */
    0xd65f03c0, /* ret */
};
#endif

static void *generate(bool in_memfd, void *place) {
    int fd = in_memfd ? memfd_create("generated", MFD_CLOEXEC) : -1;
    if (in_memfd && ftruncate(fd, CODE_OFFSET + CODE_BYTES) < 0)
        err(EXIT_FAILURE, "memfd");
    char *code =
        mmap(place, CODE_BYTES, PROT_READ | PROT_WRITE | PROT_EXEC,
             in_memfd ? MAP_SHARED : MAP_PRIVATE | MAP_ANONYMOUS, fd, in_memfd ? CODE_OFFSET : 0);
    if (code == MAP_FAILED || (place && code != place))
        err(EXIT_FAILURE, "mmap");
    memcpy(code, count_down, sizeof(count_down));
    __builtin___clear_cache(code, code + CODE_BYTES);
    return code;
}

static DISTINCT void run_generated(void (*code)(long), int64_t cpu_ns) {
    if (!code)
        errx(EXIT_FAILURE, "nothing has been generated");
    for (int64_t end_ns = thread_cpu_ns() + cpu_ns; thread_cpu_ns() < end_ns;)
        code(2000000);
}

static void *replace_library(void) {
    void *library = dlopen(getenv("LIBRARY"), RTLD_NOW);
    char *function = library ? dlsym(library, "plugin_run") : NULL;
    if (!function)
        errx(EXIT_FAILURE, "%s", dlerror());
    dlclose(library);
    char *page = generate(false, function - (uintptr_t)function % (uintptr_t)getpagesize());
    memmove(function, page, sizeof(count_down));
    __builtin___clear_cache(page, page + CODE_BYTES);
    return function;
}

static void *generate_beside_file(void) {
    size_t page_bytes = (size_t)getpagesize();
    char *room = mmap(NULL, 4 * page_bytes, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    int fd = open("/proc/self/exe", O_RDONLY | O_CLOEXEC);
    if (mmap(room + page_bytes, page_bytes, PROT_READ | PROT_EXEC, MAP_PRIVATE | MAP_FIXED, fd,
             0) == MAP_FAILED)
        err(EXIT_FAILURE, "mmap");
    munmap(room + 2 * page_bytes, page_bytes);
    return generate(false, room + 2 * page_bytes);
}

static DISTINCT void call_even(void *code, int64_t cpu_ns) {
    run_generated(code, cpu_ns);
}

static DISTINCT void call_odd(void *code, int64_t cpu_ns) {
    run_generated(code, cpu_ns);
}

/* Lines are padded, so that stdio's buffer fills a few times. */
static void alternate(void *code, int64_t flush_lines) {
    char path[32];
    snprintf(path, sizeof(path), "/tmp/perf-%d.map", getpid());
    FILE *map = fopen(path, "we");
    if (!map)
        err(EXIT_FAILURE, "%s", path);
    for (int turn = 1; turn <= TURNS; turn++) {
        fprintf(map, "%" PRIxPTR " 40 %-700s\n", (uintptr_t)code, turn % 2 ? "odd" : "even");
        if (flush_lines && turn % flush_lines == 0)
            fflush(map);
        (turn % 2 ? call_odd : call_even)(code, turn < TURNS ? TURN_NS : LAST_TURN_NS);
    }
    fclose(map);
}

/* It is attached to nothing, and so runs only when this process asks. */
static int load_filter(long number) {
    struct bpf_insn program[FILTER_STEPS + 2] = {{.code = BPF_ALU64 | BPF_MOV | BPF_K}};
    for (size_t i = 1; i <= FILTER_STEPS; i++)
        program[i] = (struct bpf_insn){.code = BPF_ALU64 | BPF_MUL | BPF_K, .imm = 3};
    program[FILTER_STEPS + 1].code = BPF_JMP | BPF_EXIT;
    union bpf_attr attr;
    memset(&attr, 0, sizeof(attr));
    attr.prog_type = BPF_PROG_TYPE_SOCKET_FILTER;
    attr.insn_cnt = FILTER_STEPS + 2;
    attr.insns = (uintptr_t)program;
    attr.license = (uintptr_t) "MIT";
    snprintf(attr.prog_name, sizeof(attr.prog_name), "filter_%d", (int)(number % 1000));
    return (int)syscall(SYS_bpf, BPF_PROG_LOAD, &attr, sizeof(attr));
}

static DISTINCT void run_filter(int fd, int64_t cpu_ns) {
    char packet[64] = {};
    for (int64_t end_ns = thread_cpu_ns() + cpu_ns; thread_cpu_ns() < end_ns;) {
        union bpf_attr attr;
        memset(&attr, 0, sizeof(attr));
        attr.test.prog_fd = (uint32_t)fd;
        attr.test.data_in = (uintptr_t)packet;
        attr.test.data_size_in = sizeof(packet);
        attr.test.repeat = 1000;
        if (syscall(SYS_bpf, BPF_PROG_TEST_RUN, &attr, sizeof(attr)) < 0)
            err(EXIT_FAILURE, "BPF_PROG_TEST_RUN");
    }
}

int main(int argc, char **argv) {
    void *code = NULL;
    int filter_fd = -1;
    announce_ready();
    for (char line[64]; read_line(line, sizeof(line));) {
        char *rest = line;
        const char *command = strsep(&rest, " ");
        int64_t number = rest ? strtol(rest, NULL, 10) : 0, answer = 0;
        if (strcmp(command, "anonymous") == 0 || strcmp(command, "memfd") == 0) {
            code = generate(command[0] == 'm', NULL);
            answer = (intptr_t)code;
        } else if (strcmp(command, "replace") == 0 || strcmp(command, "beside") == 0) {
            code = command[0] == 'r' ? replace_library() : generate_beside_file();
            answer = (intptr_t)code;
        } else if (strcmp(command, "alternate") == 0) {
            alternate(code, number);
        } else if (strcmp(command, "evict") == 0 && code) {
            uint8_t *filler = (uint8_t *)code + sizeof(count_down);
            memset(filler, *filler + 1, CODE_BYTES - sizeof(count_down));
        } else if (strcmp(command, "dump") == 0) {
            char name[32];
            snprintf(name, sizeof(name), "jit-%d.dump", getpid());
            int fd = open(name, O_RDONLY | O_CLOEXEC);
            answer =
                mmap(NULL, CODE_BYTES, PROT_READ | PROT_EXEC, MAP_PRIVATE, fd, 0) == MAP_FAILED;
            close(fd);
        } else if (strcmp(command, "become") == 0) {
            answer = setuid((uid_t)number);
        } else if (strcmp(command, "run") == 0) {
            run_generated(code, number * MSEC);
        } else if (strcmp(command, "child") == 0) {
            answer = fork_or_die();
            if (answer == 0) {
                run_generated(code, number * MSEC);
                _exit(0);
            }
            waitpid((pid_t)answer, NULL, 0);
        } else if (strcmp(command, "load") == 0) {
            if (filter_fd >= 0)
                close(filter_fd);
            answer = filter_fd = load_filter(number);
        } else if (strcmp(command, "filter") == 0) {
            run_filter(filter_fd, number * MSEC);
        } else if (strcmp(command, "exec") == 0) {
            execv("/proc/self/exe", argv);
            err(EXIT_FAILURE, "exec");
        } else {
            errx(EXIT_FAILURE, "unknown command %s", command);
        }
        reply(answer);
    }
    return 0;
}

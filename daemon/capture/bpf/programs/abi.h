/* What the BPF programs and the daemon exchange. Both compile this file, after they have the
 * kernel's names for integers. */
#pragma once

#if defined(__x86_64__) || defined(__TARGET_ARCH_x86)
#define PT_REGS_WORDS 21
#define PT_REGS_PC 16
#define PT_REGS_SP 19
#define RED_ZONE_BYTES 128
#define FAULTS_HAVE_TRACEPOINTS 1
#else
#define PT_REGS_WORDS 34
#define PT_REGS_PC 32
#define PT_REGS_SP 31
#define RED_ZONE_BYTES 0
#define FAULTS_HAVE_TRACEPOINTS 0
#endif

/* Membership */

/* A set of sessions, with each slot folded onto one of eight bits. Beyond eight sessions the
 * programs may thus pass on a member of one as if it were in another, and the daemon sorts it out.
 */
typedef __u8 lane_mask;
#define LANES 8

/* One lane_mask for each possible tid. */
#define MEMBER_PAGES 1024
#define MEMBERS_PER_PAGE 4096

#define MAX_RULES 128
#define RULE_WORDS 8
#define ANY_UID 0xffffffffU

enum rule_kind {
    RULE_ANY,
    RULE_COMM,   /* of the thread or its process */
    RULE_CGROUP, /* the name of its cgroup, or of one above that */
};

/* Matches at least the tasks that a selector does. */
struct rule {
    lane_mask lanes; /* 0 if it is unused */
    __u8 kind;
    __u32 uid; /* real or effective */
    __u64 text[RULE_WORDS], mask[RULE_WORDS];
};

/* Stacks */

#define CHAIN_FRAMES 127
#define TITLE_BYTES 128

/* The most that a stack may reach over, and that is copied of it. Untouched pages are not. */
#define STACK_SPAN_BYTES (1024 * 1024)
#define STACK_COPY_BYTES (512 * 1024)

/* The span for a task that only ordinary users' sessions cover. */
#define RESTRICTED_SPAN_BYTES (128 * 1024)

/* The most in one record. */
#define STACK_PART_BYTES (24 * 1024)

#define KERNEL_ROOT_SLOTS 16384

/* As in record/stack_bounds.h. */
struct kernel_root {
    __u64 address, word;
};

struct stack_limits {
    __u32 bounded_bytes;   /* for a stack whose end is known; 0 to take no call chain either */
    __u32 unbounded_bytes; /* for any other */
};

/* Wall time */

/* A wait has two phases, of which the first is empty if the thread was preempted. */
enum wait_phase {
    PHASE_BLOCKED,
    PHASE_RUNNABLE,
    PHASES
};

#define LONG_PHASE_NS 10000000

/* A thread's latest wait, and the sums of those before. */
struct wait_times {
    __u64 born_ns;  /* tells it from an earlier thread with its id */
    __u64 switches; /* names the latest wait */
    __u64 kept;     /* how many of those before it were to have a record, or went unseen */
    __u64 totals_ns[PHASES][2]; /* by phase, and by `has_cause` */

    __u64 edges_ns[PHASES + 1]; /* when it left its CPU, was woken, and ran; 0 until then */
    __u32 period_ns;            /* a shorter wait was kept with a chance of its length in this */
    __u8 has_cause[PHASES];     /* a disk; a cgroup's limit */
    __u8 is_kept[PHASES];
};

#define MAX_CODE_RANGES 16

enum code_kind {
    CODE_TASK,
    CODE_TIMER,
    CODE_DISK,
    CODE_NETWORK,
    CODE_SOFTIRQ,
    CODE_INTERRUPT,
    CODE_UNKNOWN,
};

struct kernel_range {
    __u64 start, end, kind;
};

/* Counts */

/* The program that ends an interval returns the lanes that have lost counts, and above those, for
 * how many microseconds. */
#define MAX_UNATTRIBUTED_USEC 0xffffff
/* Or it returns this, which has no lanes, to be run again. */
#define INTERVAL_UNFINISHED (1 << LANES)

#define MAX_BANKS 16
#define BANK_COUNTERS 8

/* The first bank has what the kernel keeps for each task anyway. */
enum task_counter {
    TASK_CLOCK,
    TASK_SWITCHES,
    TASK_MIGRATIONS,
    TASK_FAULTS,
    TASK_MINOR_FAULTS,
    TASK_MAJOR_FAULTS,
    TASK_COUNTERS
};

struct bank {
    lane_mask lanes;
    __u8 counters;
};

struct count_key {
    __s32 pid, tid;
    __u32 cpu;
    __u8 bank;
    lane_mask lanes;
    __u16 execs;
} __attribute__((aligned(8)));

struct bank_counts {
    __u64 enabled_ns, running_ns;
    __u64 values[BANK_COUNTERS];
};

struct count_cell {
    __u64 time_ns, cgroup; /* at the last addition */
    struct bank_counts sum;
};

/* Settings, which only the daemon writes */

/* Each has a ring on every CPU. The others are for sampled events. */
enum {
    OUTPUT_SCHEDULER,
    OUTPUT_INTERRUPT, /* is never read: writing to it raises an interrupt */
    OUTPUT_FAULTS,
    OUTPUT_FIRST_SAMPLED,
    MAX_OUTPUTS = 64
};

struct output_settings {
    lane_mask lanes, idle_lanes;
    struct stack_limits stack;
    __u32 budget; /* if not 0, the program meets every event, and samples ever fewer beyond this */
    __u32 wake_bytes; /* if not 0, the program wakes the reader once it has written this much */
};

struct program_settings {
    lane_mask wall, counting, selecting, childless;
    lane_mask restricted; /* those that have only ordinary users' sessions */
    __u32 count_epoch;    /* which of the two maps of counts is added to */
    __u32 bank_count, rule_count, range_count;
    __u32 rules_serial, drain_serial;
    struct bank banks[MAX_BANKS];
    struct stack_limits wall_stacks[LANES];
    struct rule rules[MAX_RULES];
    struct kernel_range ranges[MAX_CODE_RANGES];
    struct output_settings outputs[MAX_OUTPUTS];
};

/* Records */

enum bpf_record_kind {
    BPF_RECORD_PART,   /* of the stack of the next record that is none */
    BPF_RECORD_PROBED, /* likewise, of what its process's probe has copied */
    BPF_RECORD_SAMPLE,
    BPF_RECORD_WAKER,
    BPF_RECORD_TIMES, /* with a stack, if the wait has just ended */
    BPF_RECORD_EXIT,  /* the last times */
    BPF_RECORD_FAULT, /* that maps new memory */
    BPF_RECORD_MOVE,  /* of memory, by mremap */
    BPF_RECORD_ALLOCATION,
    BPF_RECORD_FREE,
};

struct record_head {
    __u8 kind;
    __u8 has_stack; /* a struct stack_record begins with this */
    __u8 is_member; /* else it has been one */
    __u32 cpu;      /* that it last ran on */
    __s32 pid, tid;
    __u64 cgroup;
    __u64 time_ns;
    union {
        struct {
            __u64 ip, period;
        } sample;
        struct {
            __u64 switches; /* of the thread that is woken */
            __s32 woken_tid;
            __u32 code_kind; /* unless that is CODE_TASK, nothing of a task is filled in */
            char comm[16];
        } waker;
        struct {
            __u64 address, size_bytes, target;
        } memory;
        struct {
            __u64 address, bytes;
            __u32 serial;        /* of its process's slot */
            __u16 scratch, call; /* that it was written in; the probe's enum allocator_call */
        } heap;
        struct wait_times times;
    };
};

/* It is followed by the bytes of the stack, the two call chains, and the title. */
struct stack_record {
    struct record_head head;
    __u64 registers[PT_REGS_WORDS]; /* the user's; all zeroes if there are none */
    __u32 part;                     /* how many records of this stack came before */
    __u32 stack_offset;             /* of the bytes, from the start of the red zone */
    __u32 stack_bytes, kernel_bytes, user_bytes, title_bytes;
    __u32 argument_bytes; /* the title's part that was given to the program as arguments */
    __u32 data_bytes;
    __u32 probed_parts, is_probe_cut; /* the first says how many of those came before */
    __u64 probe_id;
};

/* What the daemon needs to read a sleeping thread's stack. */
struct sleeper {
    __u64 switches;
    __u64 registers[PT_REGS_WORDS];
    __u64 stack_end; /* 0 if it is not known */
    __u64 thread_pointer;
    __u64 title_address;
    __u32 title_bytes, argument_bytes;
    __u64 is_on_cpu;
};

#define SLEEPER_CHAIN_FRAMES 56

/* Calls short functions through each kind of PLT stub, so that many samples land in the stubs. Each
 * line of input is a number of milliseconds. Build it with -fno-builtin. */
#include "workload.h"

static volatile int sink;

static DISTINCT int implementation(int value) {
    return value;
}

static __attribute__((used)) int (*resolve(void))(int) {
    return implementation;
}

int chosen(int value) __attribute__((ifunc("resolve")));

void call_stubs(int64_t cpu_ns);

/* Of a function whose address is taken too, most linkers keep the stub in .plt.got. */
long (*volatile taken)(long);

DISTINCT void call_stubs(int64_t cpu_ns) {
    taken = labs;
    for (int64_t end_ns = thread_cpu_ns() + cpu_ns; thread_cpu_ns() < end_ns;)
        for (int i = 0; i < 20000; i++)
            sink = abs(i) + (int)labs(i) + chosen(i);
}

int main(void) {
    announce_ready();
    for (char line[32]; read_line(line, sizeof(line));) {
        call_stubs(strtol(line, NULL, 10) * MSEC);
        reply(0);
    }
    return 0;
}

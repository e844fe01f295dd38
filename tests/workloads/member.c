/* A library without relocations, for member_loader.c. Its entry point is NAME. */
#ifndef NAME
#define NAME member
#endif

void NAME(void);

static inline __attribute__((always_inline)) void member_inlined(void) {
    for (int i = 0; i < 1000000; i++)
        __asm__ volatile("");
}

static __attribute__((noinline)) void member_leaf(void) {
    member_inlined();
}

void NAME(void) {
    volatile char frame[300];
    member_leaf();
    frame[0] = 0;
    (void)frame;
}

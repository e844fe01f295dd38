/* Code without call-frame information, for test_machine.c. Each subject runs from NAME to NAME_end,
 * and can be copied elsewhere. Its first function calls those from NAME_callees on, which have no
 * symbols and call nothing that returns. */
#define LABEL(name) .globl name; name:

        .section .note.GNU-stack, "", %progbits
        .text
        .balign 16

#if defined(__x86_64__)

LABEL(like_jit)
        push %rbp
        mov %rsp, %rbp
        call .Lbanging
        call .Lsmall
        call .Lstub
        call .Lframeless
        call .Lstale
        pop %rbp
        ret
LABEL(like_jit_callees)
.Lbanging: /* HotSpot's method that touches the stack ahead, and polls on return */
        mov %eax, -0x400(%rsp)
        push %rbp
        mov %rsp, %rbp
        sub $0x30, %rsp
        inc %rax
        add $0x30, %rsp
        pop %rbp
        cmp %rax, %rsp
        je 1f
1:      ret
.Lsmall: /* its method that makes no calls */
        sub $0x38, %rsp
        mov %rbp, 0x30(%rsp)
        mov %rsp, %rbp
        add $0x30, %rbp
        inc %rax
        add $0x30, %rsp
        pop %rbp
        ret
.Lstub:
        lea .Lv8(%rip), %rax
        jmp *%rax
.Lv8:
        test %rax, %rax
        jz 1f
1:      push %rbp
        mov %rsp, %rbp
        push %rsi
        push %rdi
        leave
        ret
.Lframeless:
        .rept 24
        inc %rax
        .endr
        ret
.Lstale: /* its frame holds what looks like a callee's record */
        push %rbp
        mov %rsp, %rbp
        sub $0x20, %rsp
        lea .Lbanging(%rip), %rax
        mov %rax, 8(%rsp)
        mov %rbp, (%rsp)
        .rept 24
        inc %rax
        .endr
        movq $0, 8(%rsp)
        leave
        ret
LABEL(like_jit_end)

        .balign 16
LABEL(by_hand)
        push %rbx
        call .Lsaving
        call .Lscratch
        call .Lrealigned
        call .Ltable
        lea .Lpointed_to(%rip), %rax
        call *%rax
        pop %rbx
        ret
LABEL(by_hand_callees)
.Lsaving:
        push %rbp
        push %r12
        mov $1, %ebp
        mov $2, %r12d
1:      dec %r12
        jnz 1b
        pop %r12
        pop %rbp
        ret
.Lscratch:
        sub $0x408, %rsp
        mov %rbp, 16(%rsp)
        xor %ebp, %ebp
        mov 16(%rsp), %rbp
        lea 0x408(%rsp), %rsp
        ret
.Lrealigned:
        push %rbx
        mov %rsp, %rbx
        and $-256, %rsp
        push %rax
        mov %rbx, %rsp
        pop %rbx
        ret
.Ltable:
        sub $24, %rsp
        lea 1f(%rip), %rax
        test %rax, %rax
        jz 2f
        jmp *%rax
1:      inc %rax
        add $24, %rsp
        ret
2:      call *%rax /* as if it never returned */
.Lpointed_to:
        push %r13
        inc %rax
        pop %r13
        ret
LABEL(by_hand_end)

#else

LABEL(like_jit)
        stp x29, x30, [sp, -16]!
        mov x29, sp
        bl .Lhotspot
        bl .Lstub
        bl .Lframeless
        ldp x29, x30, [sp], 16
        ret
LABEL(like_jit_callees)
.Lhotspot:
        sub sp, sp, 0x30
        stp x29, x30, [sp, 0x20]
        add x29, sp, 0x20
        add x0, x0, 1
        ldp x29, x30, [sp, 0x20]
        add sp, sp, 0x30
        cmp sp, x0
        b.eq 1f
1:      ret
.Lstub:
        adr x16, .Lv8
        br x16
.Lv8:
        stp x29, x30, [sp, -16]!
        mov x29, sp
        stp x27, x1, [sp, -16]!
        mov sp, x29
        ldp x29, x30, [sp], 16
        ret
.Lframeless:
        .rept 24
        add x0, x0, 1
        .endr
        ret
LABEL(like_jit_end)

LABEL(by_hand)
        stp x19, x30, [sp, -16]!
        bl .Lsaving
        bl .Lrealigned
        bl .Ltable
        adr x0, .Lpointed_to
        blr x0
        ldp x19, x30, [sp], 16
        ret
LABEL(by_hand_callees)
.Lsaving:
        stp d8, d9, [sp, -32]!
        stp x29, x30, [sp, 16]
        mov x29, 1
        mov x30, 2
1:      sub x30, x30, 1
        cbnz x30, 1b
        ldp x29, x30, [sp, 16]
        ldp d8, d9, [sp], 32
        ret
.Lrealigned:
        str x19, [sp, -16]!
        mov x19, sp
        and sp, x19, -256
        mov sp, x19
        ldr x19, [sp], 16
        ret
.Ltable:
        sub sp, sp, 32
        adr x0, 1f
        cbz x0, 2f
        br x0
1:      add x0, x0, 1
        add sp, sp, 32
        ret
2:      blr x0 /* as if it never returned */
.Lpointed_to:
        str x20, [sp, -16]!
        add x0, x0, 1
        ldr x20, [sp], 16
        ret
LABEL(by_hand_end)

#endif

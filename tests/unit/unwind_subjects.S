/* See unwind_subjects.h. */
#define FUNCTION(name) .globl name; .type name, %function; name:

        .section .note.GNU-stack, "", %progbits
        .text
#ifdef DEBUG_FRAME
        .cfi_sections .debug_frame
#endif

#if defined(__x86_64__) && defined(DEBUG_FRAME)

FUNCTION(call_with_debug_frame)
        .cfi_startproc
        push %rbp
        .cfi_def_cfa_offset 16
        .cfi_offset %rbp, -16
        xor %ebp, %ebp
        call *%rsi
        pop %rbp
        ret
        .cfi_endproc

#elif defined(__x86_64__)

FUNCTION(call_with_frame_in_register)
        .cfi_startproc
        push %rbx
        .cfi_offset %rbx, -16
        mov %rsp, %rbx
        .cfi_def_cfa %rbx, 16
        and $-64, %rsp
        call overwrite_register
        mov %rbx, %rsp
        pop %rbx
        ret
        .cfi_endproc
overwrite_register:
        .cfi_startproc
        push %rbx
        .cfi_def_cfa_offset 16
        .cfi_offset %rbx, -16
        xor %ebx, %ebx
        call *%rsi
        pop %rbx
        ret
        .cfi_endproc

FUNCTION(call_with_frame_in_memory)
        .cfi_startproc
        mov %rsp, %rax
        sub $64, %rsp
        and $-64, %rsp
        mov %rax, 8(%rsp)
        .cfi_escape 0x0f, 5, 0x77, 8, 0x06, 0x23, 8 /* CFA = *(sp + 8) + 8 */
        call *%rsi
        mov 8(%rsp), %rsp
        ret
        .cfi_endproc

FUNCTION(call_twice_without_cfi)
        push %rbp
        mov %rsp, %rbp
        sub $48, %rsp
        call 1f
        leave
        ret
1:      push %rbp
        mov %rsp, %rbp
        call *%rsi
        leave
        ret

FUNCTION(call_without_anything)
        push %rbp
        xor %ebp, %ebp
        call *%rsi
        pop %rbp
        ret

FUNCTION(call_with_lost_frame)
        mov %rsp, %rax
        and $-64, %rsp
        push %rax
        push %rax
        call *%rsi
        pop %rsp
        ret

#elif defined(DEBUG_FRAME)

FUNCTION(call_with_debug_frame)
        .cfi_startproc
        stp x29, x30, [sp, -16]!
        .cfi_def_cfa_offset 16
        .cfi_offset x29, -16
        .cfi_offset x30, -8
        mov x29, 0
        blr x1
        ldp x29, x30, [sp], 16
        ret
        .cfi_endproc

#else

FUNCTION(call_with_frame_in_register)
        .cfi_startproc
        stp x19, x30, [sp, -16]!
        .cfi_offset x19, -16
        .cfi_offset x30, -8
        mov x19, sp
        .cfi_def_cfa x19, 16
        and sp, x19, -64
        bl overwrite_register
        mov sp, x19
        ldp x19, x30, [sp], 16
        ret
        .cfi_endproc
overwrite_register:
        .cfi_startproc
        stp x19, x30, [sp, -16]!
        .cfi_def_cfa_offset 16
        .cfi_offset x19, -16
        .cfi_offset x30, -8
        mov x19, 0
        blr x1
        ldp x19, x30, [sp], 16
        ret
        .cfi_endproc

FUNCTION(call_with_frame_in_memory)
        .cfi_startproc
        str x30, [sp, -16]!
        .cfi_offset x30, -16
        mov x9, sp
        sub x10, sp, 64
        and sp, x10, -64
        str x9, [sp, 8]
        .cfi_escape 0x0f, 5, 0x8f, 8, 0x06, 0x23, 16 /* CFA = *(sp + 8) + 16 */
        blr x1
        ldr x9, [sp, 8]
        mov sp, x9
        ldr x30, [sp], 16
        ret
        .cfi_endproc

FUNCTION(call_twice_without_cfi)
        stp x29, x30, [sp, -64]!
        mov x29, sp
        bl 1f
        ldp x29, x30, [sp], 64
        ret
1:      stp x29, x30, [sp, -32]!
        mov x29, sp
        blr x1
        ldp x29, x30, [sp], 32
        ret

FUNCTION(call_without_anything)
        stp x29, x30, [sp, -16]!
        mov x29, 0
        blr x1
        ldp x29, x30, [sp], 16
        ret

FUNCTION(call_with_lost_frame)
        mov x9, sp
        and sp, x9, -64
        stp x9, x30, [sp, -16]!
        blr x1
        ldp x9, x30, [sp]
        mov sp, x9
        ret

#endif

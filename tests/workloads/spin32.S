/* An i386 program that needs no 32-bit C library. It says "ready", and spins until it is killed. */
        .text
        .globl  _start
        .type   _start, @function
_start:
        mov     $4, %eax                /* write */
        mov     $1, %ebx
        mov     $ready, %ecx
        mov     $6, %edx
        int     $0x80
        call    spin_32
        .size   _start, . - _start

        .type   spin_32, @function
spin_32:
        jmp     spin_32
        .size   spin_32, . - spin_32

ready:  .ascii  "ready\n"

        .section .note.GNU-stack, "", @progbits

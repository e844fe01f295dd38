// Spins on either side of a call between Go and C: "PLACE MILLISECONDS". Prints a line, and exits.
package main

/*
#cgo CFLAGS: -O2
extern void goBack(void);

__attribute__((noipa, weak)) void c_leaf(long rounds) {
	for (; rounds; rounds--)
		__asm__ volatile("");
}

// As optimised C may, this uses the frame pointer's register for something else.
__attribute__((noipa, weak)) void c_without_frame_pointer(long rounds) {
#ifdef __x86_64__
	__asm__ volatile("xor %%ebp, %%ebp" ::: "rbp");
#endif
	c_leaf(rounds);
	__asm__ volatile(""); // no tail call
}

__attribute__((noipa, weak)) void c_calling_back(void) {
	goBack();
	__asm__ volatile("");
}
*/
import "C"

import (
	"os"
	"strconv"
)

// A round takes about a third of a nanosecond.
var rounds int

//go:noinline
func leaf() {
	for i := 0; i < rounds; i++ {
	}
}

//export goBack
func goBack() { leaf() }

//go:noinline
func inGo() { leaf() }

//go:noinline
func inC() { C.c_without_frame_pointer(C.long(rounds)) }

//go:noinline
func calledBack() { C.c_calling_back() }

func main() {
	ms, _ := strconv.Atoi(os.Args[2])
	rounds = ms * 3000000
	map[string]func(){"go": inGo, "c": inC, "back": calledBack}[os.Args[1]]()
	os.Stdout.WriteString("done\n")
}

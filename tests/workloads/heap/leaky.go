// As leaky.c, in Go. Its commands are "rounds N", "drop N", which lets go of the newest N blocks,
// and "profile FILE". Each ends with a garbage collection, which publishes the heap profile.
//
// It keeps such a profile only if it is built together with profile.go, or is given the
// sampling rate as its argument.
package main

import (
	"fmt"
	"os"
	"runtime"
	"time"
)

const blockBytes = 65536

type block struct {
	earlier *block
	rest    [blockBytes - 8]byte
}

var (
	kept         *block
	scratch      []byte
	writeProfile func(path string)
)

//go:noinline
func harmless() {
	scratch = make([]byte, blockBytes)
	scratch = nil
}

// It is inlined, which the runtime marks in the stack.
func newBlock() *block {
	return &block{earlier: kept}
}

//go:noinline
func leak() {
	kept = newBlock()
}

//go:noinline
func serveRounds(count int) int {
	for round := 0; round < count; round++ {
		for i := 1; i <= 100; i++ {
			harmless()
			if i%10 == 0 {
				time.Sleep(6400 * time.Microsecond)
			}
		}
		leak()
	}
	return count * blockBytes
}

func main() {
	if len(os.Args) > 1 {
		fmt.Sscan(os.Args[1], &runtime.MemProfileRate)
	}
	fmt.Println("ready")
	for {
		var command, argument string
		if _, err := fmt.Scan(&command, &argument); err != nil {
			return
		}
		number := 0
		fmt.Sscan(argument, &number)
		switch command {
		case "rounds":
			number = serveRounds(number)
		case "drop":
			for ; number > 0; number-- {
				kept = kept.earlier
			}
		case "profile":
			writeProfile(argument)
		}
		runtime.GC()
		fmt.Println(number)
	}
}

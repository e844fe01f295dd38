// Says "ready", and answers each line after a fixed amount of work: on the system stack for "dump",
// under a large frame for "deep", and otherwise plainly.
package main

import (
	"bufio"
	"fmt"
	"os"
	"runtime"
)

//go:noinline
func leaf(state uint64) uint64 {
	for i := 0; i < 1000000; i++ {
		state = state*6364136223846793005 + 1
	}
	return state
}

//go:noinline
func work() (state uint64) {
	for i := 0; i < 150; i++ {
		state = leaf(state)
	}
	return state
}

//go:noinline
func deep(index int) uint64 {
	var words [16 << 10]uint64
	words[index] = work()
	return words[len(words)-1-index]
}

//go:noinline
func dump() (size int) {
	text := make([]byte, 4096)
	for i := 0; i < 20000; i++ {
		size += runtime.Stack(text, false)
	}
	return size
}

func main() {
	fmt.Println("ready")
	for lines := bufio.NewScanner(os.Stdin); lines.Scan(); {
		switch lines.Text() {
		case "deep":
			fmt.Println(deep(len(os.Args)))
		case "dump":
			fmt.Println(dump())
		default:
			fmt.Println(work())
		}
	}
}

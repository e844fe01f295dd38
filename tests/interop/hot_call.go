// Spends its time in one call to a function that is too large to be inlined without a profile.
// Each line of input is a number of milliseconds, as for the workloads in tests/workloads.
package main

import (
	"fmt"
	"time"
)

var sink uint64 = 1

func mix(value uint64) uint64 {
	for i := uint64(1); i < 40; i++ {
		value = (value ^ value>>31) * (0x9e3779b97f4a7c15 + i)
		value = (value ^ value>>29) * (0xbf58476d1ce4e5b9 + i)
		value = (value ^ value>>27) * (0x94d049bb133111eb + i)
		value = (value ^ value>>23) * (0x2545f4914f6cdd1d + i)
		value = (value ^ value>>19) * (0xd6e8feb86659fd93 + i)
		value = (value ^ value>>17) * (0xa0761d6478bd642f + i)
		value = (value ^ value>>13) * (0xe7037ed1a0b428db + i)
		value = (value ^ value>>11) * (0x8ebc6af09c88c6e3 + i)
	}
	return value
}

// Inlined even without a profile, so the hot call is found only through an inlined frame.
func step(value uint64) uint64 {
	return mix(value) // hot
}

//go:noinline
func churn(length time.Duration) {
	sink = mix(sink) // cold
	for end := time.Now().Add(length); time.Now().Before(end); {
		for i := 0; i < 10000; i++ {
			sink = step(sink)
		}
	}
}

func main() {
	fmt.Println("ready")
	for milliseconds := time.Duration(0); ; fmt.Println(0) {
		if _, err := fmt.Scanln(&milliseconds); err != nil {
			return
		}
		churn(milliseconds * time.Millisecond)
	}
}

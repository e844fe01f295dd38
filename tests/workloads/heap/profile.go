package main

import (
	"os"
	"runtime/pprof"
)

func init() {
	writeProfile = func(path string) {
		file, err := os.Create(path)
		if err != nil {
			panic(err)
		}
		defer file.Close()
		pprof.WriteHeapProfile(file)
	}
}

// A library whose collector can run only if Go's preemption, which uses SIGURG, stops a loop without calls.
package main

import "C"

import (
	"runtime"
	"sync/atomic"
	"time"
)

//export Collect
func Collect(milliseconds C.int) {
	var isOver int32
	go func() {
		end := time.Now().Add(time.Duration(milliseconds) * time.Millisecond)
		for time.Now().Before(end) {
			runtime.GC()
		}
		atomic.StoreInt32(&isOver, 1)
	}()
	for atomic.LoadInt32(&isOver) == 0 {
	}
}

func main() {}

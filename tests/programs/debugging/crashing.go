// Writes through a null pointer. With an argument, it computes for that many rounds instead, in two goroutines.
package main

import (
	"os"
	"strconv"
)

//go:noinline
func spin(rounds int, done chan uint64) {
	value := uint64(1)
	for round := 0; round < rounds; round++ {
		value = value*31 + value>>7
	}
	done <- value
}

//go:noinline
func write(pointer *int) {
	*pointer = 1
}

func main() {
	if len(os.Args) == 1 {
		write(nil)
	}
	rounds, _ := strconv.Atoi(os.Args[1])
	done := make(chan uint64)
	go spin(rounds, done)
	go spin(rounds, done)
	<-done
	<-done
}

// A library whose work is done on a goroutine's stack, and a program that does the same.
package main

import "C"

//go:noinline
func grind(state int) int {
	for step := 0; step < 3000000; step++ {
		state = state*31 + step
	}
	return state
}

//export Digest
func Digest(rounds int) int {
	state := 1
	for ; rounds > 0; rounds-- {
		state = grind(state)
	}
	return state
}

func main() {
	println(Digest(200) != 0)
}

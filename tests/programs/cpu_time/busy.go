// Sorts and collects garbage in several goroutines, for as many rounds as the argument says.
package main

import (
	"fmt"
	"math/rand"
	"os"
	"sort"
	"strconv"
	"sync"
)

//go:noinline
func leaf(seed int64) int {
	numbers := rand.New(rand.NewSource(seed)).Perm(20000)
	sort.Ints(numbers)
	return numbers[len(numbers)-1]
}

//go:noinline
func outer(rounds int) (sum int) {
	for round := 0; round < rounds; round++ {
		sum += leaf(int64(round))
	}
	return sum
}

func main() {
	rounds, _ := strconv.Atoi(os.Args[1])
	sums := make([]int, 4)
	var group sync.WaitGroup
	for index := range sums {
		group.Add(1)
		go func(index int) {
			defer group.Done()
			sums[index] = outer(rounds)
		}(index)
	}
	group.Wait()
	fmt.Println(sums)
}

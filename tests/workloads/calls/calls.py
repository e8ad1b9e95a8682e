import sys


def leaf(n):
    state = 7
    for i in range(n):
        state = (state * 5 + i) % 65521
    return state


def middle(n):
    return leaf(n) + leaf(n + 1)


def outer(rounds):
    total = 0
    for index in range(rounds):
        total ^= middle(50 + index % 2)
    return total


print(sum(outer(1000) for _ in range(int(sys.argv[1]))))

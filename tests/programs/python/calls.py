"""calls.py SECONDS [DEPTH [THREADS]]. Each line that calls says what, so any other stack is a wrong one."""

import gc
import sys
import threading
import time

# A collection would run the callbacks of what the imports have left, under any line.
gc.collect()


def first_leaf(n):
    return n + 1


def second_leaf(n):
    return n - 1


def rank(n):
    return second_leaf(n)  # calls second_leaf


def numbers():
    for n in range(4):
        yield first_leaf(n)  # calls first_leaf


def fails():
    raise LookupError


class Point:
    def __init__(self):
        self.x = second_leaf(1)  # calls second_leaf


def größe(n):
    return first_leaf(n)  # calls first_leaf


def generated(name):
    space = {}
    exec(f"def {name}():\n for _ in range(300): pass", space)  # calls <module>
    return space.pop(name)


def work():
    for n in range(20):
        größe(n)  # calls größe
        sorted((3, 1, 2, 5), key=rank)  # calls rank
        sum(numbers())  # calls numbers
        Point()  # calls __init__
        try:
            fails()  # calls fails
        except LookupError:
            pass
    # These two take turns at one address.
    generated("left")()  # calls generated left
    generated("rite")()  # calls generated rite


def descend(depth, seconds):
    if depth:
        return descend(depth - 1, seconds)  # calls descend
    end = time.thread_time() + seconds
    while time.thread_time() < end:
        work()  # calls work


if __name__ == "__main__":
    seconds, depth, threads = map(float, [*sys.argv[1:], 0, 0][:3])
    sys.setrecursionlimit(100_000)
    for _ in range(int(threads)):
        threading.Thread(target=descend, args=(depth, seconds)).start()
    descend(depth, seconds)  # calls descend

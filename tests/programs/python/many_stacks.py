"""Has thousands of distinct stacks of over 1,000 frames, in 40 threads with numbers in their names."""

import random
import sys
import threading
import time

sys.setrecursionlimit(2000)


def leaf():
    return sum(range(60_000))


def left(depth, turns):
    return (left if turns >> depth & 1 else right)(depth - 1, turns) if depth else leaf()


def right(depth, turns):
    return (left if turns >> depth & 1 else right)(depth - 1, turns) if depth else leaf()


def work():
    while time.thread_time() < 0.15:
        left(1100, random.getrandbits(16))


for _ in range(40):
    thread = threading.Thread(target=work)
    thread.start()
    thread.join()

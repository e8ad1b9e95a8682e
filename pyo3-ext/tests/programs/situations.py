"""Runs the chain wl_outer > wl_middle > wl_inner > wl_leaf in the situation that argv[1] names.

It imports late, because stock perf writes a file for each function that has run.
"""

import os
import sys
import time


def wl_leaf():
    total = 0
    for i in range(20_000):
        total += i * i


def wl_inner():
    wl_leaf()


def descend(depth):
    return descend(depth - 1) if depth else wl_inner()


def wl_middle(depth):
    descend(depth)


def wl_outer(depth=0, seconds=0.3):
    end = time.thread_time() + seconds
    while time.thread_time() < end:
        wl_middle(depth)


if __name__ == "__main__":
    situation = sys.argv[1]
    if situation == "plain":
        wl_outer()
    elif situation == "exit":
        wl_outer()
        os._exit(0)
    elif situation == "kill":
        wl_outer()
        os.kill(os.getpid(), 15)  # SIGTERM
    elif situation == "deep":
        wl_outer(depth=40)
    elif situation == "forked-child":
        wl_outer(seconds=0.001)
        if os.fork() == 0:
            wl_outer()
        else:
            os.wait()
    elif situation == "forked-parent":
        if os.fork() == 0:
            os._exit(0)
        os.wait()
        wl_outer()
    elif situation == "thread":
        import threading

        threading.Thread(target=wl_outer).start()
    else:
        import multiprocessing

        with multiprocessing.get_context(situation).Pool(1) as pool:
            pool.apply(wl_outer)

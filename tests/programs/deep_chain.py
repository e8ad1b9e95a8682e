"""The usual chain with 40 more calls in its middle. It runs in a forked child, which is then killed."""

import os
import signal
import time


def wl_leaf(total):
    for step in range(20000):
        total = (total + step) % 9973
    return total


def wl_inner():
    return wl_leaf(0)


def descend(levels):
    return descend(levels - 1) if levels else wl_inner()


def wl_middle():
    return descend(40)


def wl_outer():
    return wl_middle()


wl_outer()
if os.fork() == 0:
    while time.process_time() < 0.3:
        wl_outer()
    os.kill(os.getpid(), signal.SIGKILL)
os.wait()

"""Spends half of its CPU time in system calls. The argument is the time in milliseconds.

It seldom reads its CPU clock, for the reason that loads.c gives.
"""

import os
import sys
import time


def in_user(seconds):
    end = time.thread_time() + seconds
    while (left := end - time.thread_time()) > 0:
        until = time.monotonic() + left
        while time.monotonic() < until:
            sum(number * number for number in range(2000))


def in_calls(seconds):
    end = time.thread_time() + seconds
    while (left := end - time.thread_time()) > 0:
        until = time.monotonic() + left
        while time.monotonic() < until:
            os.urandom(1 << 16)


for _ in range(int(sys.argv[1]) // 250):
    in_user(0.125)
    in_calls(0.125)

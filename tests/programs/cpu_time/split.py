"""Spends half of its CPU time in system calls. The argument is the time in milliseconds."""

import os
import sys
import time


def in_user(seconds):
    end = time.thread_time() + seconds
    while time.thread_time() < end:
        sum(number * number for number in range(2000))


def in_calls(seconds):
    end = time.thread_time() + seconds
    while time.thread_time() < end:
        os.urandom(1 << 16)


for _ in range(int(sys.argv[1]) // 250):
    in_user(0.125)
    in_calls(0.125)

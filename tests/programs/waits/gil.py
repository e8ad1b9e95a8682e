"""Threads that fight over the GIL. It prints the share of the contenders' time that was waiting for it.

`hog` holds the GIL in long calls, and `hash_freely` computes without it. The argument is the seconds to run.
"""

import hashlib
import pathlib
import sys
import threading
import time

END = time.monotonic() + float(sys.argv[1])
waits = []


def hog():
    while time.monotonic() < END:
        sum(range(1_000_000))


def hash_freely():
    data = bytes(4_000_000)
    while time.monotonic() < END:
        hashlib.sha256(data)
        time.sleep(0.1)


def contend():
    """What is neither the sleep that was asked for, nor time on or without a CPU, is a wait for the GIL."""
    start, slept = time.monotonic(), 0
    while time.monotonic() < END:
        time.sleep(0.02)
        slept += 0.02
    running, preempted, _ = pathlib.Path("/proc/thread-self/schedstat").read_text().split()
    waits.append(1 - (slept + (int(running) + int(preempted)) / 1e9) / (time.monotonic() - start))


threads = [
    threading.Thread(target=target, name=target.__name__) for target in [hog, hash_freely, contend, contend]
]
for thread in threads:
    thread.start()
pathlib.Path("ready").touch()
for thread in threads:
    thread.join()
print(sum(waits) / len(waits))

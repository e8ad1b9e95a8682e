"""Two threads wait for a lock. The main thread then aborts, or with an argument waits for a line."""

import os
import sys
import threading
import time

lock = threading.Lock()


def acquire():
    lock.acquire()


def inner():
    if len(sys.argv) == 1:
        os.abort()
    print("ready", flush=True)
    print(sys.stdin.readline(), end="")


def outer():
    inner()


def is_blocked(thread):
    frame = sys._current_frames().get(thread.ident)
    return frame is not None and frame.f_code is acquire.__code__ and frame.f_lineno == 12


lock.acquire()
threads = [threading.Thread(target=acquire, name=f"a-rather-long-name-{n}", daemon=True) for n in (1, 2)]
for thread in threads:
    thread.start()
while not all(map(is_blocked, threads)):
    time.sleep(0.01)
outer()

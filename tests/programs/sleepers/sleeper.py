"""Sleeps for three quarters of the time, and prints the share that it measured."""

import time


def wl_work():
    end = time.monotonic() + 0.01
    while time.monotonic() < end:
        pass


def wl_sleep():
    time.sleep(0.03)


asleep, start = 0.0, time.monotonic()
for _ in range(40):
    wl_work()
    asleep -= time.monotonic()
    wl_sleep()
    asleep += time.monotonic()
print(asleep / (time.monotonic() - start))

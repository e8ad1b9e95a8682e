"""Three threads that get their names in different ways, each busy in a function of its own."""

import threading
import time


def spin() -> None:
    end = time.thread_time() + 0.06
    while time.thread_time() < end:
        sum(range(2000))


def plain() -> None:
    spin()


def renamed() -> None:
    thread = threading.current_thread()
    vars(thread)  # From here on it has a dict.
    thread.name = "späte Änderung"
    spin()


class Subclass(threading.Thread):
    def __init__(self) -> None:
        self.before = 1
        super().__init__(name="order-processing-worker-2")

    def run(self) -> None:
        spin()


for each in (
    threading.Thread(target=plain, name="order-processing-worker-1"),
    threading.Thread(target=renamed),
    Subclass(),
):
    each.start()
    each.join()

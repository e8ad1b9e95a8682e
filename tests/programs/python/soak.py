"""soak.py SECONDS: makes and frees code, switches greenlets, and forks from threads. Needs gevent."""

import faulthandler
import os
import sys
import threading
import time
import warnings

import gevent

END = time.monotonic() + float(sys.argv[1])
rounds = {}


def descend(depth):
    return sorted([depth - 1], key=descend) if depth else gevent.sleep(0)


def compile_and_free():
    space = {}
    name = f"f{time.monotonic_ns()}"
    exec(f"def {name}():\n yield from range(200)\nsum({name}())", space)
    space.clear()


def switch_greenlets():
    gevent.joinall([gevent.spawn(descend, depth) for depth in range(20)], raise_error=True)


def fork():
    if (child := os.fork()) == 0:
        for _ in range(50):
            compile_and_free()
        os._exit(0)
    assert os.waitpid(child, 0)[1] == 0
    time.sleep(0.05)


def start_thread():
    thread = threading.Thread(target=compile_and_free)
    thread.start()
    thread.join()
    time.sleep(0.005)


def repeat(work):
    count = 0
    while time.monotonic() < END:
        work()
        count += 1
    rounds[work.__name__] = count


warnings.simplefilter("ignore", DeprecationWarning)
faulthandler.dump_traceback_later(float(sys.argv[1]) + 60, exit=True)
threads = [threading.Thread(target=repeat, args=(work,)) for work in (compile_and_free, fork, start_thread)]
for thread in threads:
    thread.start()
repeat(switch_greenlets)
for thread in threads:
    thread.join()
print(rounds)
sys.exit(len(rounds) != 4)

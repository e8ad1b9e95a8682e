"""A service that keeps compiling new code, and forking workers that do the same. Usage: service.py SECONDS"""

import itertools
import os
import sys
import time

NUMBERS = itertools.count()


def serve(seconds: float) -> None:
    end = time.monotonic() + seconds
    while time.monotonic() < end:
        name = f"generated_{next(NUMBERS)}"
        exec(f"def {name}():\n x = 1\n for i in range(20000): x = (x * 31 + i) % 1000003\n{name}()", {})
        time.sleep(0.04)


END = time.monotonic() + float(sys.argv[1])
while time.monotonic() < END:
    if os.fork() == 0:
        serve(0.5)
        os._exit(0)
    serve(1)
    os.wait()

"""Exercises the ways in which CPython enters and leaves frames, and prints all that it observes."""

import asyncio
import atexit
import os
import sys
import threading
import time
import traceback


def generators():
    def inner():
        try:
            yield (yield 1)
        except KeyError as error:
            yield repr(error)
        finally:
            print("closed")

    def outer():
        yield from inner()

    generator = outer()
    print(next(generator), generator.send(2), generator.throw(KeyError("thrown")))
    generator.close()


def exception_pending_at_first_sight():
    def never_started():
        yield

    try:
        never_started().throw(KeyError("kept"))
    except KeyError:
        print(traceback.format_exc())


def coroutines():
    async def numbers():
        for number in range(3):
            await asyncio.sleep(0)
            yield number

    async def main():
        task = asyncio.ensure_future(asyncio.sleep(100))
        print([number async for number in numbers()])
        task.cancel()
        print(await asyncio.gather(task, return_exceptions=True))

    asyncio.run(main())


def tracing():
    events = []

    def trace(frame, event, _):
        events.append((frame.f_code.co_name, frame.f_lineno, event))
        return trace

    for switch in sys.settrace, sys.setprofile:
        switch(trace)
        generators()
        switch(None)
    print(events)


def recursion_limit():
    def descend(depth):
        try:
            return descend(depth + 1)
        except RecursionError:
            return depth

    print(descend(0) + len(traceback.extract_stack()) > sys.getrecursionlimit() - 10)


def fork_while_threads_make_functions():
    done = threading.Event()

    def make_functions():
        while not done.is_set():
            eval(compile("0", f"file{time.time_ns()}", "eval"))

    threads = [threading.Thread(target=make_functions) for _ in range(2)]
    sys.setswitchinterval(1e-4)
    for thread in threads:
        thread.start()
    for _ in range(10):
        if os.fork() == 0:
            os._exit(eval(compile("3", "child", "eval")))
        print(os.wait()[1])
    done.set()


def subinterpreter():
    import _testcapi

    sys.stdout.flush()
    print(_testcapi.run_in_subinterp("import os; print((lambda: os.path.join('a', 'b'))(), flush=True)"))


def shutdown():
    class Late:
        def __del__(self, write=os.write):
            write(2, (lambda: b"finalized")())

    global late
    late = Late()
    atexit.register(lambda: print("at exit"))
    # The thread's frames must not keep this module alive.
    spin = {}
    exec("def spin():\n while True: (lambda: None)()", spin)
    threading.Thread(target=spin["spin"], daemon=True).start()


for check in (
    generators,
    exception_pending_at_first_sight,
    coroutines,
    tracing,
    recursion_limit,
    subinterpreter,
    fork_while_threads_make_functions,
    shutdown,
):
    check()

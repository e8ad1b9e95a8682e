"""Holds a saturated loop now and then. It prints the function and the milliseconds of each stall.

The argument is the loop, `asyncio` or `uvloop`.
"""

import asyncio
import sys
import time


def compute(seconds):
    end = time.monotonic() + seconds
    while time.monotonic() < end:
        sum(range(2000))


def block(seconds):
    time.sleep(seconds)


def stall(function, seconds):
    start = time.monotonic()
    function(seconds)
    print(function.__name__, 1000 * (time.monotonic() - start))


async def saturate():
    while True:
        start = time.monotonic()
        sum(range(20_000))
        # A machine that pauses may stall the loop here too.
        if time.monotonic() - start > 0.03:
            print("saturate", 1000 * (time.monotonic() - start))
        await asyncio.sleep(0)


async def planted(function, seconds):
    stall(function, seconds)


async def main():
    # A loop that only waits is not stalled.
    await asyncio.sleep(0.4)
    busy = [asyncio.create_task(saturate()) for _ in range(300)]
    for function, seconds in [(compute, 0.06), (block, 0.06), (compute, 0.4), (block, 0.15)]:
        await asyncio.sleep(0.1)
        await asyncio.create_task(planted(function, seconds), name=f"planted {function.__name__}")
    asyncio.get_running_loop().call_soon(stall, block, 0.1)
    await asyncio.sleep(0.3)
    for task in busy:
        task.cancel()


if sys.argv[1] == "uvloop":
    import uvloop

    uvloop.run(main())
else:
    asyncio.run(main())

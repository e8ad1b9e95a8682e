"""A hung service: a request that waits for its parts, two tasks that await each other, and sleepers.

The argument is the number of sleepers.
"""

import asyncio
import pathlib
import sys


async def fetch():
    await asyncio.Event().wait()


async def checkout():
    await asyncio.gather(fetch(), fetch(), asyncio.create_task(fetch(), name="stock"))


async def await_other(tasks, index):
    await tasks[index]


async def sleeper():
    await asyncio.sleep(3600)


async def main():
    circle = []
    circle += [
        asyncio.create_task(await_other(circle, 1 - index), name=f"circle-{index}") for index in range(2)
    ]
    sleepers = [asyncio.create_task(sleeper()) for _ in range(int(sys.argv[1]))]
    asyncio.get_running_loop().call_later(0.1, pathlib.Path("ready").touch)
    await asyncio.create_task(checkout(), name="request")
    await asyncio.gather(*sleepers)


asyncio.run(main())

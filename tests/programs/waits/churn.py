"""Tasks that start, await each other and end all the time, each in one of three chains.

A function's letter is its chain, and its digit is its depth.
The arguments are the seconds to run, and `uvloop` for that loop.
"""

import asyncio
import pathlib
import random
import sys
import time


def work():
    total = 0
    for number in range(300):
        total += number


async def a1():
    await asyncio.gather(a2(), a2())


async def a2():
    await a3()


async def a3():
    await asyncio.sleep(random.random() / 50)
    work()


async def b1():
    await asyncio.wait_for(b2(), 60)


async def b2():
    await asyncio.shield(b3())


async def b3():
    await asyncio.sleep(random.random() / 50)
    work()


async def c1():
    await asyncio.wait([asyncio.create_task(c2())])


async def c2():
    if sys.version_info >= (3, 11):
        async with asyncio.TaskGroup() as group:
            group.create_task(c3())
    else:
        await asyncio.create_task(c3())


async def c3():
    await asyncio.sleep(random.random() / 50)
    work()


async def client(end):
    while time.monotonic() < end:
        await asyncio.create_task(random.choice([a1, b1, c1])())


async def main():
    pathlib.Path("ready").touch()
    end = time.monotonic() + float(sys.argv[1])
    await asyncio.gather(
        *(asyncio.create_task(client(end), name=f"client-{number}") for number in range(200))
    )


if "uvloop" in sys.argv:
    import uvloop

    uvloop.run(main())
else:
    asyncio.run(main())

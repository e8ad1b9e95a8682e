"""A thread keeps the GIL from an idle loop for 0.3 s. Then an eager task blocks in its first step."""

import asyncio
import ctypes
import time


async def heartbeat():
    while True:
        await asyncio.sleep(0.01)


def keep_gil():
    time.sleep(0.105)
    ctypes.PyDLL(None).usleep(300_000)


async def child():
    time.sleep(0.2)


async def parent():
    await asyncio.Task(child(), loop=asyncio.get_running_loop(), eager_start=True)


async def main():
    beating = asyncio.create_task(heartbeat())
    await asyncio.sleep(0.3)
    await asyncio.to_thread(keep_gil)
    await asyncio.sleep(0.1)
    await parent()
    beating.cancel()


asyncio.run(main())

"""The program behind the manual's commands. The argument is the seconds to run."""

import asyncio
import sys
import time
import zlib


def checksum(data):
    total = 0
    for byte in data:
        total = (total * 31 + byte) % 65521
    return total


async def handle_request(data):
    await asyncio.sleep(0.002)
    return checksum(zlib.compress(data))


async def worker(end):
    data = b" ".join(str(number * number).encode() for number in range(20_000))
    while time.monotonic() < end:
        await handle_request(data)


async def main():
    end = time.monotonic() + float(sys.argv[1] if sys.argv[1:] else 1)
    await asyncio.gather(*(asyncio.create_task(worker(end), name=f"worker-{number}") for number in range(2)))


asyncio.run(main())

"""Four clients that wait in two known chains of tasks."""

import asyncio


async def fetch(seconds):
    await asyncio.sleep(seconds)


async def page():
    await asyncio.gather(fetch(0.05), fetch(0.1))


async def save():
    async with asyncio.TaskGroup() as group:
        group.create_task(fetch(0.2))


async def client():
    for _ in range(16):
        await page()
        await save()


async def main():
    await asyncio.gather(*(client() for _ in range(4)))


asyncio.run(main())

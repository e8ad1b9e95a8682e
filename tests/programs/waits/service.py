"""A FastAPI service under load from a child process. It prints what each endpoint has measured.

The arguments are the loop, `asyncio` or `uvloop`, and the seconds to run.
"""

import asyncio
import collections
import json
import socket
import subprocess
import sys
import time

import fastapi
import uvicorn

CLIENT = """
import http.client, sys, threading, time
port, end = int(sys.argv[1]), time.monotonic() + float(sys.argv[2])
def ask(path, pause):
    connection = http.client.HTTPConnection("127.0.0.1", port)
    while time.monotonic() < end:
        connection.request("GET", path)
        connection.getresponse().read()
        time.sleep(pause)
paths = ["/orders"] * 8 + ["/legacy", "/digest"]
threads = [threading.Thread(target=ask, args=(path, 0.1)) for path in paths]
[thread.start() for thread in threads]
[thread.join() for thread in threads]
"""

app = fastapi.FastAPI()
measured = collections.Counter()


async def query_database():
    await asyncio.sleep(0.2)


def read_from_mainframe():
    time.sleep(0.03)


def crunch():
    total = 0
    for number in range(400_000):
        total += number * number
    return total


@app.get("/orders")
async def orders():
    start = time.monotonic()
    await query_database()
    measured["orders"] += time.monotonic() - start


@app.get("/legacy")
async def legacy():
    start = time.monotonic()
    read_from_mainframe()
    measured["legacy"] += time.monotonic() - start


@app.get("/digest")
async def digest():
    start = time.monotonic()
    crunch()
    measured["digest"] += time.monotonic() - start


def main():
    listener = socket.create_server(("127.0.0.1", 0))
    client = subprocess.Popen([sys.executable, "-c", CLIENT, str(listener.getsockname()[1]), sys.argv[2]])

    async def end_with_client():
        server.should_exit = client.poll() is not None

    config = uvicorn.Config(
        app, loop=sys.argv[1], log_level="warning", callback_notify=end_with_client, timeout_notify=0
    )
    server = uvicorn.Server(config)
    server.run([listener])
    print(json.dumps(measured))


main()

"""Prints what a program sees of the sampler's signal, which must be nothing."""

import ctypes
import fcntl
import os
import signal
import socket
import sys
import time


def spin(seconds):
    end = time.process_time() + seconds
    while time.process_time() < end:
        sum(range(1000))


print(signal.getsignal(signal.SIGURG))
libc = ctypes.CDLL(None)
print("interrupted:", sum(libc.poll(None, 0, n % 50 == 0) < 0 or libc.usleep(1) < 0 for n in range(2000)))

caught = []
signal.signal(signal.SIGURG, lambda *_: caught.append(1))
spin(0.1)
os.kill(os.getpid(), signal.SIGURG)
with (
    socket.create_server(("127.0.0.1", 0)) as server,
    socket.create_connection(server.getsockname()) as client,
):
    accepted = server.accept()[0]
    fcntl.fcntl(accepted, fcntl.F_SETOWN, os.getpid())
    client.send(b"!", socket.MSG_OOB)
    while len(caught) < 2:
        time.sleep(0.01)
spin(0.1)
print("caught:", len(caught))

signal.signal(signal.SIGURG, signal.SIG_DFL)
os.closerange(3, 1000)
sys.stdout.flush()
if os.fork() == 0:
    spin(0.1)
    os.execv(sys.executable, [sys.executable, "-c", "def again(): sum(range(10**7))\nagain()"])
print("child:", os.wait()[1])

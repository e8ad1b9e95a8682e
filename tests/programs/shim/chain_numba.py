"""Spends a CPU second in wl_outer > wl_middle > wl_inner > wl_leaf, compiled by Numba, without jitperf.

LLVM would inline direct calls, so each function calls the next through its address.
"""

import time

from numba import cfunc, njit


@cfunc("int64(int64)")
def wl_leaf(rounds):
    state = 7
    for left in range(rounds):
        state = (state * 5 + left) % 65521
    return state


leaf = wl_leaf.ctypes


@cfunc("int64(int64)")
def wl_inner(rounds):
    return leaf(rounds) ^ 1


inner = wl_inner.ctypes


@cfunc("int64(int64)")
def wl_middle(rounds):
    return inner(rounds) ^ 2


middle = wl_middle.ctypes


@njit("int64(int64)")
def wl_outer(rounds):
    return middle(rounds) ^ 4


deadline = time.process_time() + 1
while time.process_time() < deadline:
    wl_outer(1_000_000)

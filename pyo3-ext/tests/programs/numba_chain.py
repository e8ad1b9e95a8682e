"""The chain, compiled by Numba. LLVM would inline it into one function but for `noinline`."""

import time

import numba
from numba.extending import intrinsic


@intrinsic
def noinline(typing_context):
    def generate(context, builder, *_):
        builder.function.attributes.add("noinline")
        return context.get_dummy_value()

    return numba.none(), generate


@numba.njit(cache=True)
def wl_leaf(n):
    noinline()
    x = 1
    for i in range(n):
        x = (x * 31 + i) % 65521
    return x


@numba.njit(cache=True)
def wl_inner(n):
    noinline()
    return wl_leaf(n) + 1


@numba.njit(cache=True)
def wl_outer(n):
    noinline()
    return wl_inner(n) + 2


def caller():
    wl_outer(1)
    end = time.process_time() + 0.3
    while time.process_time() < end:
        wl_outer(1_000_000)


caller()

"""Gives each of three functions as many seconds of CPU time as its argument says."""

import sys
import time


def parse(end):
    while time.process_time() < end:
        sum(range(50_000))


def validate(end):
    while time.process_time() < end:
        sum(range(50_000))


def render(end):
    while time.process_time() < end:
        sum(range(50_000))


for function, seconds in zip([parse, validate, render], sys.argv[1:]):
    function(time.process_time() + float(seconds))

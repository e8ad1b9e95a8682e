"""Makes argv[1] distinct functions and calls each once. Each loops argv[2] times, by default not at all."""

import sys
import types


def template(rounds):
    while rounds:
        rounds -= 1


def renamed(name):
    names = {"co_name": name, **({"co_qualname": name} if sys.version_info >= (3, 11) else {})}
    return types.FunctionType(template.__code__.replace(**names), globals())


functions = [renamed(f"f{number}") for number in range(int(sys.argv[1]))]
loops = int(sys.argv[2]) if len(sys.argv) > 2 else 0
for function in functions:
    function(loops)

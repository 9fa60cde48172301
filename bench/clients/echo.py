"""Prints the milliseconds of a governed call that returns its argument, which is read from input."""

import json
import sys
import time

import doorward


@doorward.tool("echo")
def echo(data: object) -> object:
    return data


with doorward.Client().run():
    given = json.load(sys.stdin)["data"]
    echo(data="warm")
    start = time.perf_counter()
    shown = echo(data=given)
    print((time.perf_counter() - start) * 1000)
    assert type(shown) is type(given)

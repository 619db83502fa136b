"""What test_debugpy.py debugs. Its one argument names the function to run, and comments name the lines."""

import dataclasses
import json
import sys
import threading


@dataclasses.dataclass
class Point:
    x: int


def h(a):
    b = a + 1  # h
    return b  # h returns


def g(a):
    return a * 2  # g


def fail(key):
    return {}[key]  # fail


def steps():
    a, _hidden = 1, 2  # steps
    b = g(h(a))  # nested
    point = Point(b)  # generated
    squares = [number * number for number in range(5)]  # comprehension
    print("printed", squares)  # prints
    text = json.dumps(point.x, default=str)  # library
    return text, _hidden  # last


def loop():
    total = 0  # loop
    for index in range(6):
        # a comment
        total += index  # body
        total += 0  # after
    return total  # loop ends


def errors():
    try:
        fail("first")  # caught
    except KeyError:  # handler
        print("handled")
    fail("second")  # uncaught


def threads():
    def work():
        started.wait()
        h(1)
        done.wait()  # waits

    started, done = threading.Event(), threading.Event()
    thread = threading.Thread(target=work, name="worker")
    thread.start()
    started.set()  # threads
    done.set()
    thread.join()


def called_back():
    def convert(value):
        return str(value)  # callback

    return json.dumps({1, 2}, default=convert)


if __name__ == "__main__":
    globals()[sys.argv[1]]()  # main

"""What every benchmark needs: the data folder, a timer and tables."""

import argparse
import time
from pathlib import Path

import pandas as pd


def parser(description):
    """A command line that takes the folder of data."""
    arguments = argparse.ArgumentParser(description=description)
    arguments.add_argument("data", type=Path, help="a folder that holds adni/ and cohorts/")
    return arguments


def timed(function, repeats=1, clock=time.perf_counter):
    """The result of `function()`, and its shortest time in seconds."""
    seconds = []
    for _ in range(repeats):
        start = clock()
        result = function()
        seconds.append(clock() - start)
    return result, min(seconds)


def show(title, table, digits=3):
    print(f"\n## {title}\n\n{pd.DataFrame(table).round(digits).to_string()}", flush=True)

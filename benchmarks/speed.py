"""Time and peak memory of every public method, from one patient to a biobank. Needs Linux, for the memory.

Run: python benchmarks/speed.py [--sizes ...] [--forms ...] [--only REGEX] [--parts table latency jobs busy]
     python benchmarks/speed.py --parts compare --against CHECKOUT [--data DATA]
Each run draws new cohorts. The whole table, in every form, takes hours: choose.
"""

import argparse
import ctypes
import json
import os
import re
import subprocess
import sys
import tempfile
import time
from contextlib import contextmanager
from functools import cache, partial
from itertools import product
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pandas as pd
from _cases import CURVES, FORMS, SIZES, Models, Size, cases, draw, fit, method_of, methods, ready
from _common import show, timed
from joblib import cpu_count
from sklearn.base import clone
from sklearn.ensemble import RandomForestRegressor
from threadpoolctl import threadpool_limits

import skadprog
from skadprog.bootstrap import confidence_bands

MEGABYTES_PER_VALUE = 8e-6
# A call may take so many times its input and output in memory, and so many megabytes besides.
COPIES_ALLOWED = 4
MEGABYTES_ALLOWED = 500
LONG_ENOUGH = 0.3  # seconds; a shorter call is timed again, since one timing would be too noisy
VERY_SHORT = 0.01
ONE_THREAD = {"OMP_NUM_THREADS": "1", "OPENBLAS_NUM_THREADS": "1"}

ADDED_BY_IMPORT = """
from time import perf_counter
start = perf_counter()
import sklearn.svm, pandas
libraries = perf_counter()
import skadprog
print((perf_counter() - libraries) / (libraries - start))
"""
WHOLE_IMPORT = "import skadprog, time; print(time.process_time())"
SPIN = """
import os
parent = os.getppid()
while os.getppid() == parent:
    pass
"""


class Cost(NamedTuple):
    seconds: float  # of CPU
    peak: float  # megabytes beyond what was in use
    output: float  # megabytes


def megabytes(field):
    status = Path("/proc/self/status").read_text()
    kilobytes = int(re.search(rf"{field}:\s+(\d+)", status)[1])
    return kilobytes / 1024


def cpu_timed(call):
    """The result and the CPU seconds, which other jobs on the machine hardly change."""
    start = time.process_time()
    result = call()
    return result, time.process_time() - start


def measure(call):
    ctypes.CDLL(None).malloc_trim(0)
    Path("/proc/self/clear_refs").write_text("5")  # resets this process's peak
    before = megabytes("VmRSS")
    result, seconds = cpu_timed(call)
    peak = megabytes("VmHWM") - before
    if seconds < LONG_ENOUGH:
        repeats = 30 if seconds < VERY_SHORT else 2
        seconds = min(cpu_timed(call)[1] for _ in range(repeats))
    return Cost(seconds, peak, MEGABYTES_PER_VALUE * getattr(result, "size", 0))


def chosen(every_case, arguments):
    return (case for case in every_case if re.search(arguments.only, case.name))


def printed_by(script):
    """The number that a new Python process prints. `-P` keeps the current folder off its path."""
    return float(subprocess.check_output([sys.executable, "-P", "-c", script]))


def table(arguments):
    rows = {}
    for size, form, gaps in product(arguments.sizes, arguments.forms, arguments.gaps):
        marker_counts = SIZES[size].marker_counts
        for n_markers in set(marker_counts) & set(arguments.markers or marker_counts):
            rows |= _costs(arguments, size, n_markers, form, gaps)
    result = pd.DataFrame(rows, ["seconds", "share"]).T
    result = result.rename_axis(["call", "markers", "form", "size", "gaps"])
    seconds = result["seconds"].unstack(["size", "gaps"]).sort_index(axis=1)
    shares = result["share"].groupby(["call", "size"]).max().unstack()
    show("CPU seconds, by size and share of gaps", seconds, 4)
    show(
        f"Peak memory, as a share of {COPIES_ALLOWED} × (input + output) + {MEGABYTES_ALLOWED} MB", shares, 2
    )


def _costs(arguments, size, n_markers, form, gaps):
    """The rows of `table` for one cohort: the seconds, and the share of the memory that is allowed."""
    data = draw(SIZES[size], n_markers, arguments.seed, gaps, form)
    usual = cache(partial(draw, SIZES["adni"], n_markers, arguments.seed, gaps, form))
    input_size = MEGABYTES_PER_VALUE * data.table.size
    rows = {}
    with tempfile.TemporaryDirectory() as folder:
        for name, prepare in chosen(cases(size, data, usual, folder), arguments):
            cost = measure(prepare())
            allowed = COPIES_ALLOWED * (input_size + cost.output) + MEGABYTES_ALLOWED
            key = name, n_markers, form, size, gaps
            rows[key] = [cost.seconds, cost.peak / allowed]
            print(*key, f"{cost.seconds:.3f} s {cost.peak:.0f} MB", file=sys.stderr)
    return rows


def latency(arguments):
    data = draw(SIZES["adni"], 16, arguments.seed)
    patient = draw(SIZES["patient"], 16, arguments.seed)
    rows = data.table.fillna(0).to_numpy()[:2000]
    forest = RandomForestRegressor().fit(rows, rows[:, 0])
    calls = {"random forest": partial(forest.predict, rows[:1])}
    for name in ("independent", "joint", "boosted"):
        model = fit(name, data)
        calls[f"{name}.predict"] = partial(model.predict, patient.X)
        calls[f"{name}.risk"] = partial(model.risk, patient.X, 3)
        calls[f"{name}.forecast"] = partial(model.forecast, patient.X, [1, 2])
    rounds = [{name: timed(call, 5)[1] for name, call in calls.items()} for _ in range(10)]
    seconds = pd.DataFrame(rounds).min()
    show("One patient", {"ms": 1000 * seconds, "ratio": seconds / seconds["random forest"]}, 2)

    added = np.median([printed_by(ADDED_BY_IMPORT) for _ in range(7)])
    show("Importing skadprog, over importing sklearn.svm and pandas", {"median": {"added": added}})


def jobs(arguments):
    usual = draw(SIZES["adni"], 16, arguments.seed)
    long = draw(SIZES["tenfold"], 16, arguments.seed)
    wide = draw(SIZES["adni"], 1000, arguments.seed)
    stager = fit("joint", usual)

    def refitted(model):
        return clone(model).fit(usual.X, usual.y, usual.converted).predict(usual.X[:100])

    calls = {
        "joint.fit": lambda n: refitted(stager.set_params(n_jobs=n)),
        "boosted.fit": lambda n: refitted(skadprog.BoostedForecaster(stager.set_params(n_jobs=n))),
        "joint.predict": lambda n: stager.set_params(n_jobs=n).predict(long.X),
        "joint.forecast": lambda n: stager.set_params(n_jobs=n).forecast(long.X, [1, 2]),
        "normative.fit": lambda n: skadprog.NormativeModel(n_jobs=n).fit(wide.X).transform(wide.X[:100]),
        "confidence_bands": lambda n: confidence_bands(
            CURVES, long.X, long.y, at=[0], n_resamples=20, n_jobs=n, random_state=0
        ),
    }
    rows = {}
    for name, call in calls.items():
        if not re.search(arguments.only, name):
            continue
        result_of_one, seconds_of_one = timed(partial(call, 1), 2)
        result_of_two, seconds_of_two = timed(partial(call, 2), 2)
        rows[name] = {
            "one job, s": seconds_of_one,
            "two jobs, s": seconds_of_two,
            "ratio": seconds_of_one / seconds_of_two,
            "identical": np.array_equal(result_of_one, result_of_two, equal_nan=True),
        }
    show("n_jobs", pd.DataFrame.from_dict(rows, orient="index"), 2)


def busy(arguments):
    """Each call by the wall clock while every core is taken: with default threads, and with one."""
    size = "adni" if len(arguments.sizes) > 1 else arguments.sizes[0]
    marker_counts = arguments.markers or SIZES[size].marker_counts
    data = draw(SIZES[size], marker_counts[0], arguments.seed)
    rows = {}
    with tempfile.TemporaryDirectory() as folder:
        for name, prepare in chosen(cases(size, data, lambda: data, folder), arguments):
            call = prepare()
            _, seconds = timed(call)
            repeats = int(np.clip(LONG_ENOUGH / seconds, 1, 100))  # enough to outlast a time slice
            with cores_taken():
                rows[name] = [_mean_seconds(call, repeats, threads) for threads in (1, None)]
            print(name, *np.round(rows[name], 4), file=sys.stderr)
    result = pd.DataFrame(rows, ["one thread, s", "default, s"]).T
    result["ratio"] = result["default, s"] / result["one thread, s"]
    show("With every core busy", result)


def _mean_seconds(call, repeats, threads):
    with threadpool_limits(threads):
        _, seconds = timed(lambda: [call() for _ in range(repeats)])
    return seconds / repeats


@contextmanager
def cores_taken():
    loops = [subprocess.Popen([sys.executable, "-c", SPIN]) for _ in range(cpu_count())]
    try:
        yield
    finally:
        for loop in loops:
            loop.kill()
            loop.wait()


def headline(arguments):
    """The cases that are compared between checkouts."""

    @cache
    def cohort(size, n_markers):
        return draw(SIZES[size], n_markers, arguments.seed)

    models = {16: Models(lambda _: cohort("adni", 16)), 166: Models(lambda _: cohort("adni", 166))}

    def title(size, n_markers, name, method):
        n_subjects = SIZES[size].n_subjects
        shape = "one patient" if n_subjects == 1 else f"{n_subjects:,} × {n_markers}"
        return f"{shape}: {name}.{method}"

    def answer(size, n_markers, name, method):
        call = methods(name, cohort(size, n_markers))[method]
        return method_of(title(size, n_markers, name, method), models[n_markers].later(name), method, call)

    def training(n_markers, name):
        cohort("adni", n_markers)  # so that drawing it is not timed
        return ready(title("adni", n_markers, name, "fit"), models[n_markers].train, name)

    if arguments.fold:
        yield from _fits_on_adni(arguments.fold)
    subtyped = draw(Size(1000, 2, 6, [12]), 12, arguments.seed, n_subtypes=3)
    yield ready("1,000 × 12: three subtypes, fit", fit, "three subtypes", subtyped)
    yield answer("adni", 16, "joint", "explain")
    for method in ("predict", "risk", "forecast"):
        yield answer("adni", 16, "joint", method)
        yield answer("tenfold", 16, "joint", method)
        yield answer("patient", 16, "joint", method)
        yield answer("patient", 16, "boosted", method)
    yield training(166, "joint")
    yield answer("adni", 166, "joint", "predict")
    for name in ("null", "normative", "curves"):
        yield training(166, name)
        yield answer("adni", 166, name, "transform")


def _store_adni_fold(data, path):
    """An older checkout cannot import the protocols, so both sides get the fold as a file."""
    from protocols import studies

    study = studies.adni(data)
    fold = study.table[study.table["fold"] != 0]
    X = fold[[*study.markers, "age"]]
    pd.to_pickle((X, fold["progress"], fold["converted"], study.bounds), path)


def _fits_on_adni(path):
    X, progress, converted, bounds = pd.read_pickle(path)
    stager = skadprog.TimeWarpRegressor(skadprog.QuantileProgressionModel(["age"], bounds))
    for name, model in {"joint": stager, "boosted": skadprog.BoostedForecaster(stager)}.items():
        yield ready(f"ADNI fold: {name}.fit", model.fit, X, progress, converted)
    fitted = cache(partial(clone(stager).fit, X, progress, converted))
    answers = {"predict": [X], "transform": [X], "risk": [X, [1, 3]], "forecast": [X, [1, 2]]}
    for method, call in answers.items():
        yield method_of(f"ADNI fold: joint.{method}", fitted, method, call)


def alone(arguments):
    """One checkout's side of `compare`, as JSON."""
    small = draw(Size(100, 1, 10, [16]), 16, arguments.seed)

    def first_steps():
        return fit("joint", small).predict(small.X)

    seconds = {}
    _, with_compiling = cpu_timed(first_steps)
    if _times_compiling(arguments):
        _, without = cpu_timed(first_steps)
        seconds["compiling"] = with_compiling - without
    for name, prepare in chosen(headline(arguments), arguments):
        call = prepare()
        if name.endswith("explain"):  # it may have loops of its own to compile
            call.func(small.X)
        seconds[name] = measure(call).seconds
    if re.search(arguments.only, "import"):
        seconds["import"] = min(printed_by(WHOLE_IMPORT) for _ in range(3))
    print(json.dumps(seconds))


def _times_compiling(arguments):
    return bool(re.search(arguments.only, "compiling"))


def compare(arguments):
    """The main calls in the checkout `--against`, then in this one, each in a process with one thread."""
    other = _seconds_in(arguments.against, arguments)
    this = _seconds_in(Path(__file__).parents[1], arguments)
    result = pd.DataFrame({"other, s": other, "this, s": this})
    result["times faster"] = result["other, s"] / result["this, s"]
    show("CPU time", result, 4)


def _seconds_in(checkout, arguments):
    command = [sys.executable, __file__, *sys.argv[1:], "--seed", str(arguments.seed), "--parts", "alone"]
    variables = os.environ | ONE_THREAD | {"PYTHONPATH": str(checkout)}
    with tempfile.TemporaryDirectory() as folder:
        if _times_compiling(arguments):  # as after an install
            variables["NUMBA_CACHE_DIR"] = folder
        if arguments.data:
            fold = Path(folder) / "fold.pickle"
            _store_adni_fold(arguments.data, fold)
            command += ["--fold", str(fold)]
        output = subprocess.check_output(command, env=variables)
    return json.loads(output.splitlines()[-1])


PARTS = {part.__name__: part for part in (table, latency, jobs, busy, compare, alone)}


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--parts", nargs="*", choices=PARTS, default=["table", "latency", "jobs"])
    parser.add_argument("--against", type=Path, help="the checkout to compare with")
    parser.add_argument("--data", type=Path, help="a folder that holds adni/, to compare fits on ADNI too")
    parser.add_argument("--fold", type=Path, help=argparse.SUPPRESS)  # from `compare` to `alone`
    parser.add_argument("--sizes", nargs="*", choices=SIZES, default=list(SIZES))
    parser.add_argument("--forms", nargs="*", choices=FORMS, default=FORMS)
    parser.add_argument("--markers", nargs="*", type=int)
    parser.add_argument("--gaps", nargs="*", type=float, default=[0.0, 0.2])
    parser.add_argument("--only", default="", help="a regular expression for the calls to time")
    parser.add_argument("--seed", type=int, default=np.random.default_rng().integers(10**6))
    arguments = parser.parse_args()
    if "compare" in arguments.parts and not (arguments.against and (arguments.against / "skadprog").is_dir()):
        parser.error("compare needs --against, a folder that holds skadprog/")
    print(f"seed {arguments.seed}")
    for part in arguments.parts:
        PARTS[part](arguments)


if __name__ == "__main__":
    main()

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

import numpy as np
import pandas as pd
from _cases import CURVES, FORMS, SIZES, cases, draw, fit, methods
from _common import show, timed
from joblib import cpu_count
from protocols import studies
from sklearn.base import clone
from sklearn.ensemble import RandomForestRegressor
from threadpoolctl import threadpool_limits

import skadprog
from skadprog.bootstrap import confidence_bands


def megabytes(field):
    return int(re.search(rf"{field}:\s+(\d+)", Path("/proc/self/status").read_text())[1]) / 1024


def cpu_timed(call):
    """The result and the CPU seconds, which other jobs on the machine hardly change."""
    start = time.process_time()
    return call(), time.process_time() - start


def measure(call):
    """CPU seconds, the memory taken beyond what was in use, and the size of the result."""
    ctypes.CDLL(None).malloc_trim(0)
    Path("/proc/self/clear_refs").write_text("5")  # resets this process's peak
    before = megabytes("VmRSS")
    result, seconds = cpu_timed(call)
    peak = megabytes("VmHWM") - before
    if seconds < 0.3:
        seconds = min(cpu_timed(call)[1] for _ in range(30 if seconds < 0.01 else 2))
    return seconds, peak, 8e-6 * getattr(result, "size", 0)


def table(arguments):
    rows = {}
    for size, form, gaps in product(arguments.sizes, arguments.forms, arguments.gaps):
        *shape, widths = SIZES[size]
        for n_markers in set(widths) & set(arguments.markers or widths):
            data = draw(*shape, n_markers, gaps, form, arguments.seed)
            usual = cache(partial(draw, 2000, 1, 10, n_markers, gaps, form, arguments.seed))
            with tempfile.TemporaryDirectory() as folder:
                for name, prepare in cases(size, data, usual, folder):
                    if re.search(arguments.only, name):
                        seconds, peak, output = measure(prepare())
                        allowed = 4 * (8e-6 * data.table.size + output) + 500
                        rows[name, n_markers, form, size, gaps] = [seconds, peak, peak / allowed]
                        print(
                            name,
                            size,
                            n_markers,
                            form,
                            gaps,
                            f"{seconds:.3f} s {peak:.0f} MB",
                            file=sys.stderr,
                        )
    result = pd.DataFrame(rows, ["seconds", "MB", "share"]).T.rename_axis(
        ["call", "markers", "form", "size", "gaps"]
    )
    show(
        "CPU seconds, by size and share of gaps",
        result["seconds"].unstack(["size", "gaps"]).sort_index(axis=1),
        4,
    )
    show(
        "Peak memory, as a share of 4 × (input + output) + 500 MB",
        result["share"].groupby(["call", "size"]).max().unstack(),
        2,
    )


def latency(arguments):
    data, patient = (draw(*shape, 16, 0.2, "index", arguments.seed) for shape in [(2000, 1, 10), (1, 3, 3)])
    row = data.table.fillna(0).to_numpy()[:2000]
    calls = {"random forest": partial(RandomForestRegressor().fit(row, row[:, 0]).predict, row[:1])}
    for name in ("independent", "joint", "boosted"):
        model = fit(name, data)
        calls |= {
            f"{name}.predict": partial(model.predict, patient.X),
            f"{name}.risk": partial(model.risk, patient.X, 3),
            f"{name}.forecast": partial(model.forecast, patient.X, [1, 2]),
        }
    times = pd.DataFrame([{name: timed(call, 5)[1] for name, call in calls.items()} for _ in range(10)]).min()
    show("One patient", {"ms": 1000 * times, "ratio": times / times["random forest"]}, 2)

    clock = (
        "from time import perf_counter as t; a = t(); import sklearn.svm, pandas; b = t(); import skadprog; "
        "print((t() - b) / (b - a))"
    )
    added = [float(subprocess.check_output([sys.executable, "-c", clock])) for _ in range(7)]
    show("Importing skadprog, over importing sklearn.svm and pandas", {"median": {"added": np.median(added)}})


def jobs(arguments):
    long, wide = (
        draw(*shape, 0.2, "index", arguments.seed) for shape in [(20_000, 1, 10, 16), (2000, 1, 10, 1000)]
    )
    usual = draw(2000, 1, 10, 16, 0.2, "index", arguments.seed)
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
        (one, slow), (two, fast) = (timed(partial(call, n), 2) for n in (1, 2))
        rows[name] = {
            "one job, s": slow,
            "two jobs, s": fast,
            "ratio": slow / fast,
            "identical": np.array_equal(one, two, equal_nan=True),
        }
    show("n_jobs", pd.DataFrame.from_dict(rows, orient="index"), 2)


def busy(arguments):
    """Each call by the wall clock while every core is taken: with default threads, and with one."""
    rows, size = {}, "adni" if len(arguments.sizes) > 1 else arguments.sizes[0]
    *shape, widths = SIZES[size]
    data = draw(*shape, (arguments.markers or widths)[0], 0.2, "index", arguments.seed)
    with tempfile.TemporaryDirectory() as folder:
        for name, prepare in cases(size, data, lambda: data, folder):
            if re.search(arguments.only, name):
                call = prepare()
                repeats = int(np.clip(0.3 / timed(call)[1], 1, 100))  # enough to outlast a time slice
                with cores_taken():
                    for threads in (1, None):
                        with threadpool_limits(threads):
                            seconds = timed(lambda: [call() for _ in range(repeats)])[1]  # noqa: B023
                        rows.setdefault(name, []).append(seconds / repeats)
                print(name, *np.round(rows[name], 4), file=sys.stderr)
    result = pd.DataFrame(rows, ["one thread, s", "default, s"]).T
    show("With every core busy", result.assign(ratio=result["default, s"] / result["one thread, s"]))


@contextmanager
def cores_taken():
    spin = "import os\nparent = os.getppid()\nwhile os.getppid() == parent: pass"
    loops = [subprocess.Popen([sys.executable, "-c", spin]) for _ in range(cpu_count())]
    try:
        yield
    finally:
        for loop in loops:
            loop.kill()
            loop.wait()


def headline(arguments):
    """(name, prepare) for the calls that are compared between checkouts."""
    usual, long, wide, patient = (
        cache(partial(draw, *shape, 0.2, "index", arguments.seed))
        for shape in [(2000, 1, 10, 16), (20_000, 1, 10, 16), (2000, 1, 10, 166), (1, 3, 3, 16)]
    )
    models = {}

    def train(name, data):
        models[name, data] = fit(name, data())

    def answer(name, method, training, data):
        if (name, training) not in models:
            train(name, training)
        return partial(getattr(models[name, training], method), *methods(name, data())[method])

    def training(name, data):
        data()
        return partial(train, name, data)

    if arguments.data:
        study = studies.adni(arguments.data)
        fold = study.table[study.table["fold"] != 0]
        stager = skadprog.TimeWarpRegressor(skadprog.QuantileProgressionModel(["age"], study.bounds))
        for name, model in {"joint": stager, "boosted": skadprog.BoostedForecaster(stager)}.items():
            call = partial(model.fit, fold[[*study.markers, "age"]], fold["progress"], fold["converted"])
            yield f"ADNI fold: {name}.fit", lambda call=call: call
    for method in ("predict", "risk", "forecast"):
        yield f"20,000 × 16: joint.{method}", partial(answer, "joint", method, usual, long)
        for name in ("joint", "boosted"):
            yield f"one patient: {name}.{method}", partial(answer, name, method, usual, patient)
    yield "2,000 × 166: joint.fit", partial(training, "joint", wide)
    yield "2,000 × 166: joint.predict", partial(answer, "joint", "predict", wide, wide)
    for name in ("null", "normative", "curves"):
        yield f"2,000 × 166: {name}.fit", partial(training, name, wide)
        yield f"2,000 × 166: {name}.transform", partial(answer, name, "transform", wide, wide)


def alone(arguments):
    """One checkout's side of `compare`, as JSON."""
    small = draw(100, 1, 10, 16, 0.2, "index", arguments.seed)
    fit("joint", small).predict(small.X)  # compiles
    chosen = ((name, prepare) for name, prepare in headline(arguments) if re.search(arguments.only, name))
    seconds = {name: measure(prepare())[0] for name, prepare in chosen}
    if re.search(arguments.only, "import"):
        clock = [sys.executable, "-P", "-c", "import skadprog, time; print(time.process_time())"]
        seconds["import"] = min(float(subprocess.check_output(clock)) for _ in range(3))
    print(json.dumps(seconds))


def compare(arguments):
    """The main calls in the checkout `--against`, then in this one, each in a process with one thread."""
    command = [sys.executable, __file__, *sys.argv[1:], "--seed", str(arguments.seed), "--parts", "alone"]
    sides = {}
    for side, checkout in {"other, s": arguments.against, "this, s": Path(__file__).parents[1]}.items():
        variables = {"PYTHONPATH": str(checkout), "OMP_NUM_THREADS": "1", "OPENBLAS_NUM_THREADS": "1"}
        output = subprocess.check_output(command, env=os.environ | variables)
        sides[side] = json.loads(output.splitlines()[-1])
    result = pd.DataFrame(sides)
    show("CPU time", result.assign(**{"times faster": result["other, s"] / result["this, s"]}), 4)


PARTS = {part.__name__: part for part in (table, latency, jobs, busy, compare, alone)}


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--parts", nargs="*", choices=PARTS, default=["table", "latency", "jobs"])
    parser.add_argument("--against", type=Path, help="the checkout to compare with")
    parser.add_argument("--data", type=Path, help="a folder that holds adni/, to compare fits on ADNI too")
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

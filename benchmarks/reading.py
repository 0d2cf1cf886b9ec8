"""Time the readers against `pandas.read_csv` on invented files of 20,000 rows and 2,000 columns."""

import argparse
import tempfile
import warnings
from functools import partial
from pathlib import Path

import numpy as np
import pandas as pd
from _common import show, timed

from skadprog.datasets import join_visits, read_adnimerge, read_bids, read_visits, select_markers


def write(path, n_rows, n_columns, names, separator=",", decimal=".", blank="", limit=None):
    """Five visits a subject, in random order, with 20% gaps; a `limit` is 5% of one column in fifty."""
    rng = np.random.default_rng(0)
    numbers = np.array([f"{x:.3f}".replace(".", decimal) for x in rng.lognormal(1, 2, 50_000)], dtype=object)
    with path.open("w") as file:
        print(*names, *(f"ST{k}SV_UCSFFSX" for k in range(n_columns - 5)), sep=separator, file=file)
        for row in rng.permutation(n_rows):
            subject, visit = divmod(row, 5)
            cells = rng.choice(numbers, n_columns - 5)
            cells[rng.random(len(cells)) < 0.2] = blank
            if limit:
                cells[::50][rng.random(len(cells[::50])) < 0.05] = limit
            date = np.datetime64("2005-01-01") + subject + 365 * visit
            keys = [str(subject), str(date), str(visit), str(70 + visit), "MCI"]
            print(separator.join([*keys, *cells]), file=file)


def write_bids(root, n_subjects):
    """Three sessions a participant, each participant in a file of their own."""
    names = [f"sub-{k:05}" for k in range(n_subjects)]
    (root / "participants.tsv").write_text("participant_id\tage\n" + "".join(f"{n}\t70\n" for n in names))
    for k, name in enumerate(names):
        rows = [
            f"ses-{v}\t{np.datetime64('2005-01-01') + k + 365 * v}T09:00:00\t{30 - v}\n" for v in range(3)
        ]
        (root / name).mkdir()
        (root / name / f"{name}_sessions.tsv").write_text("session_id\tacq_time\tMMSE\n" + "".join(rows))


def main():
    arguments = argparse.ArgumentParser(description=__doc__)
    arguments.add_argument("--rows", type=int, default=20_000)
    arguments.add_argument("--columns", type=int, default=2_000)
    arguments.add_argument("--participants", type=int, default=2_000)
    arguments.add_argument("--repeats", type=int, default=3)
    size = arguments.parse_args()
    warnings.simplefilter("ignore", pd.errors.DtypeWarning)
    lab = ["id", "date", "visit", "age", "dx"]
    own = partial(read_visits, subject="id", time="date")
    adni = ["RID", "EXAMDATE", "Years_bl", "AGE", "DX"]
    # name: reader, header, how the file is written, and what pandas must be told to read numbers
    cases = {
        "read_adnimerge, blanks and limits": (
            read_adnimerge,
            adni,
            {"blank": " ", "limit": ">1700"},
            {"na_values": " "},
        ),
        "read_visits, semicolons": (
            own,
            lab,
            {"separator": ";", "decimal": ","},
            {"sep": ";", "decimal": ","},
        ),
        "read_visits, commas": (own, lab, {}, {}),
    }
    results = {}
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder, "visits.csv")
        for name, (read, header, style, told) in cases.items():
            write(path, size.rows, size.columns, header, **style)
            pandas = ours = np.inf
            for _ in range(size.repeats):  # in turns, so that both meet the same load
                pandas = min(pandas, timed(partial(pd.read_csv, path, **told))[1])
                visits, seconds = timed(partial(read, path))
                ours = min(ours, seconds)
            results[name] = {"pandas.read_csv (s)": pandas, "skadprog (s)": ours, "ratio": ours / pandas}
        write_bids(Path(folder), size.participants)
        bids = timed(partial(read_bids, folder), size.repeats)[1]
    show("Reading", pd.DataFrame(results).T, 2)
    show("BIDS", {"ms a participant": {"read_bids": 1000 * bids / size.participants}}, 2)
    visits = visits.drop(columns="visit")
    steps = {
        "join_visits": timed(partial(join_visits, visits[["date", "dx"]], visits), size.repeats)[1],
        "select_markers": timed(partial(select_markers, visits), size.repeats)[1],
    }
    show("The next steps, on the last table", {"seconds": steps}, 2)


if __name__ == "__main__":
    main()

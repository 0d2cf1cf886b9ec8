"""Subtypes and staging with no onsets: on simulated cohorts beside pySuStaIn, and on real ones.

Run: python benchmarks/subtypes.py DATA [--parts scans counting visits forecasts first_scans size]
"""

import time
from itertools import product

import pandas as pd
from _common import parser, show
from protocols import adni, adni_rivals, studies
from protocols.learners import REGRESSORS
from protocols.subtypes import KINDS, YEARS, simulate
from sklearn.metrics import cohen_kappa_score

from skadprog import DiseaseCourseMixture, TimeWarpRegressor
from skadprog.metrics import subtype_replication

SEEDS = range(10)
# Accuracy, rank correlation of stage, and CPU seconds: see docs/benchmarks/subtypes.md.
PYSUSTAIN = {
    ("events", 0): (0.890, 0.970, 731),
    ("events", 1): (0.886, 0.971, 816),
    ("smooth", 0): (0.657, 0.840, 969),
    ("smooth", 2): (0.855, 0.823, 858),
}


def cpu(function, *arguments, **keywords):
    start = time.process_time()
    return function(*arguments, **keywords), time.process_time() - start


def judged(kind, seed, **design):
    study = simulate(kind, seed, **design)
    n_visits = design.get("n_visits", 1)
    model, seconds = cpu(DiseaseCourseMixture(len(study.curves)).fit, study.X, reference=study.reference)
    truths, accuracy = study.matching(model.predict(study.new)[n_visits - 1 :: n_visits])
    turns = study.turns[truths]
    ordering = model.ordering()
    turns = pd.DataFrame((turns - 0.5) * YEARS if model.timed_ else turns, columns=study.X.columns).stack()
    return {
        "accuracy": accuracy,
        "stage": study.staging(model.transform(study.new)["progress"][::n_visits]),
        "CPU s": seconds,
        "ordering's width": (ordering["upper"] - ordering["lower"]).median() / (YEARS if model.timed_ else 1),
        "ordering covers": turns[ordering.index].between(ordering["lower"], ordering["upper"]).mean(),
    }


def over_seeds(seeds, **design):
    return pd.DataFrame({(kind, seed): judged(kind, seed, **design) for kind in KINDS for seed in seeds}).T


def scans(data):
    ours = over_seeds(SEEDS)
    theirs = pd.DataFrame(PYSUSTAIN, ["accuracy", "stage", "CPU s"]).T
    show("One scan each: means over seeds", ours.groupby(level=0).mean())
    both = theirs.add_prefix("pySuStaIn: ").join(ours[theirs.columns])
    show("Beside pySuStaIn", both.assign(faster=theirs["CPU s"] / ours["CPU s"]))


def counting(data):
    designs = {
        "three subtypes": lambda kind, seed: simulate(kind, seed),
        "one course": lambda kind, seed: simulate(kind, seed, shares=(1.0,)),
        "one axis": lambda kind, seed: simulate(kind, seed, shares=(1.0,), axes=1),
        "ten axes": lambda kind, seed: simulate(kind, seed, shares=(1.0,), axes=10),
    }
    chosen = {}
    seconds = {}
    for (name, design), kind, seed in product(designs.items(), KINDS, SEEDS):
        study = design(kind, seed)
        model, seconds[name, kind, seed] = cpu(
            DiseaseCourseMixture("auto").fit, study.X, reference=study.reference
        )
        chosen[name, kind, seed] = model.n_subtypes_
    show("The number that is counted, for each seed", pd.Series(chosen).unstack())
    show("CPU seconds", pd.Series(seconds).unstack().agg(["mean", "max"], axis=1))


def visits(data):
    show("Three visits each: means over seeds", over_seeds(SEEDS, n_visits=3).groupby(level=0).mean())


def held_out(table, fit, answer):
    folds = (answer(fit(table[table["fold"] != fold]), test) for fold, test in table.groupby("fold"))
    return [pd.concat(parts) for parts in zip(*folds, strict=True)]


def forecasts(data):
    table = adni.load(data)
    columns = [*adni.MARKERS, "age"]

    def answer(model, test):
        tasks = {target: adni.forecast_task(test, target) for target in adni.TARGETS}
        fans = (model.forecast(past[columns], truth.index)[name] for name, (past, truth) in tasks.items())
        return model.transform(test[columns])["progress"], *fans

    model = DiseaseCourseMixture(covariates=["age"], bounds=adni.BOUNDS)
    rows = {}
    progress, *fans = held_out(table, lambda train: model.fit(train[columns]), answer)
    for target, fan in zip(adni.TARGETS, fans, strict=True):
        rivals = adni_rivals.forecast(table, target)
        truth = rivals["truth"].loc[fan.index]
        rows[target] = {
            "ours": (fan[0.5] - truth).abs().mean(),
            "best learner": min((rivals[name] - truth).abs().mean() for name in REGRESSORS),
            "90% covers": truth.between(fan[0.05], fan[0.95]).mean(),
        }
    show("ADNI with no label: error at month 36", pd.DataFrame(rows).T)
    print(f"Converters' rank correlation: {progress.corr(table['progress'], method='spearman'):.3f}")
    for study in studies.paquid, studies.liver:
        show(f"{study.__name__}: error of the later half of visits", beside_the_stager(study(data)))


def beside_the_stager(study):
    def answer(model, test):
        past, future = studies.halves(test)
        return [model.forecast(past[study.columns], future.index, 0.5).droplevel("quantile", axis=1)]

    mixture = DiseaseCourseMixture(covariates=study.covariates, bounds=study.bounds)
    stager = TimeWarpRegressor(covariates=study.covariates, bounds=study.bounds)
    fits = {
        "no label": lambda train: mixture.fit(train[study.columns]),
        "stager": lambda train: stager.fit(
            train[study.columns], train[["event", "duration"]], converted=train["converted"]
        ),
    }
    truth = pd.DataFrame({name: studies.forecast_truth(study.table, name) for name in study.targets})
    medians = {name: held_out(study.table, fit, answer)[0][study.targets] for name, fit in fits.items()}
    return {name: (median - truth).abs().mean() for name, median in medians.items()}


def first_scans(data):
    table = adni.load(data).dropna(subset=[*adni.VOLUMES, "dx"])
    number = table.groupby("subject").cumcount()
    columns = [*adni.VOLUMES, "age"]
    first = table[number == 0]
    second = table[number == 1]
    model = DiseaseCourseMixture("auto", covariates=["age"], reference_label="CN")
    counted = model.fit(first[columns], first["dx"]).n_subtypes_
    rows = {}
    again = first[first.index.isin(second.index.get_level_values(0), level=0) & first["dx"].ne("CN")]
    second = second[second.index.isin(again.index.get_level_values(0), level=0)]
    for n in sorted({2, max(counted, 2)}):
        model.set_params(n_subtypes=n).fit(first[columns], first["dx"])
        before = model.predict(again[columns])
        after = model.predict(second[columns])
        rows[n] = {
            **subtype_replication(model, first[columns], first["dx"], n_splits=3).mean(),
            "kept at the next scan": (before == after).mean(),
            "kappa": cohen_kappa_score(before, after),
            "commonest": model.weights_[0],
        }
    print(f"ADNI's {len(first)} first scans have {counted} subtype(s).")
    show(f"Replication, and {len(again)} patients' next scan", pd.DataFrame(rows).T)


def size(data):
    large = judged("smooth", 0, n_markers=100, n_patients=4700, shares=(0.3, 0.25, 0.2, 0.15, 0.1))
    show("100 markers, 5,000 subjects, five subtypes", pd.Series(large))
    study = simulate("smooth", 0, n_new=100_000)
    model = DiseaseCourseMixture(3).fit(study.X, reference=study.reference)
    seconds = {n: cpu(model.predict_proba, study.new[:n])[1] for n in (1, 1000, 10_000, 100_000)}
    show("CPU seconds to assign so many subjects", pd.Series(seconds))


PARTS = {part.__name__: part for part in (scans, counting, visits, forecasts, first_scans, size)}

if __name__ == "__main__":
    arguments = parser(__doc__)
    arguments.add_argument("--parts", nargs="*", choices=list(PARTS), default=list(PARTS))
    arguments = arguments.parse_args()
    judged("smooth", 100, n_patients=60)  # compiles the kernels, so that no timing includes that
    for name in arguments.parts:
        PARTS[name](arguments.data)

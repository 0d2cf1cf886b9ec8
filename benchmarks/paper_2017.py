"""The study of Gavidia-Bovadilla et al. (2017), with the published figures beside ours."""

from dataclasses import asdict

import numpy as np
import pandas as pd
from _common import parser, show
from protocols import adni
from sklearn.metrics import recall_score, roc_auc_score
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.svm import SVC

from skadprog import NullModelResidualTransformer, SubjectShuffleSplit
from skadprog.cohort import (
    age_groups,
    csf_profile,
    diagnosis_groups,
    estimate_csf_cutoffs,
    last_diagnosis,
    reference_mask,
)
from skadprog.datasets import make_cohort
from skadprog.metrics import lead_time
from skadprog.normative import AgeCorrection

# name: the column of labels, the positive class, the negative class
PROBLEMS = {
    "AD / HC": ("dx", "AD", "CN"),
    "MCI / HC": ("dx", "MCI", "CN"),
    "AD / MCI": ("dx", "AD", "MCI"),
    "last AD / HC": ("last", "AD", "CN"),
    "last MCI / HC": ("last", "MCI", "CN"),
    "cAD / sMCI": ("group", "cAD", "sMCI"),
    "cAD / sMCI, still MCI": ("group while MCI", "cAD", "sMCI"),
}
MAIN_PROBLEMS = ["AD / HC", "MCI / HC", "cAD / sMCI"]
FEATURES = ["raw", "age-corrected", "F1", "F1 population", "F1 as published", "F2"]
# The paper's Table 3: accuracy, sensitivity and specificity, averaged over the sexes.
PUBLISHED = {
    ("AD / HC", "F1"): (0.8922, 0.9073, 0.8685),
    ("AD / HC", "F2"): (0.9411, 0.9654, 0.9028),
    ("MCI / HC", "F1"): (0.7708, 0.9553, 0.2698),
    ("MCI / HC", "F2"): (0.8377, 0.9355, 0.5755),
    ("cAD / sMCI", "F1"): (0.7030, 0.6426, 0.7514),
    ("cAD / sMCI", "F2"): (0.7672, 0.7077, 0.8162),
}
# Its Table 4 for AD against MCI: years of lead, and accuracy with F2.
AGES = ["60-64", "65-69", "70-74", "75-79", "80-84", "85-89"]
PUBLISHED_LEAD = {
    "F": [1.982, 1.539, 1.307, 1.751, 1.509, 1.433],
    "M": [1.448, 1.697, 1.679, 1.372, 1.733, 1.011],
}
PUBLISHED_ACCURACY = {
    "F": [0.6923, 0.7004, 0.6955, 0.7137, 0.7241, 0.7128],
    "M": [0.6895, 0.6944, 0.7022, 0.7118, 0.7346, 0.7306],
}
N_REFERENCE = 46  # subjects in the paper's null-model cohort
SCORES = ["MMSE", "CDRSB"]
TEST_SIZE = 0.4


def labelled(visits, volumes, csf=None):
    """The visits with a scan and scores, labelled from their subjects' whole records."""
    groups = diagnosis_groups(visits).astype(object)
    labels = {"last": last_diagnosis(visits), "group": groups, "reference": reference_mask(visits, csf=csf)}
    labels["group while MCI"] = groups.where(visits["dx"] == "MCI")
    return visits.assign(**labels).dropna(subset=volumes + SCORES)


def splits(scans, n_splits=10):
    splitter = SubjectShuffleSplit(n_splits, test_size=TEST_SIZE, random_state=0)
    return [(scans.iloc[train], scans.iloc[test]) for train, test in splitter.split(scans, scans["dx"])]


def some(scans, n_subjects, rng):
    """The visits of a random choice of subjects."""
    subjects = scans.index.get_level_values("subject")
    return scans[subjects.isin(rng.permutation(subjects.unique())[:n_subjects])]


def features(name, train, test, volumes, reference=None, covariates=None):
    """The features of both sides. The reference is the training side's, unless one is given."""
    columns = ["age", *volumes, *(covariates or [])]
    if name == "raw":
        return train[columns], test[columns]
    scores = SCORES if name == "F2" else []
    arguments = {"covariates": covariates, "passthrough": ["age", *scores]}
    if name == "age-corrected":
        model = AgeCorrection(**arguments)
    else:
        level = {"F1 as published": "published", "F1 population": "population"}.get(name, "inferred")
        model = NullModelResidualTransformer(level=level, **arguments)
    columns += scores
    if reference is None:
        return model.fit_transform(train[columns], reference=train["reference"]), model.transform(
            test[columns]
        )
    model.fit(reference[columns])
    return model.transform(train[columns]), model.transform(test[columns])


def classify(sides, train, test, problem):
    """For the test visits of a problem: whether each is positive, and the SVM's margin."""
    column, positive, negative = PROBLEMS[problem]
    fit, held_out = (side[column].isin([positive, negative]) for side in (train, test))
    svm = make_pipeline(StandardScaler(), SVC(C=1)).fit(sides[0][fit], train[column][fit] == positive)
    truth = test[column][held_out] == positive
    return pd.DataFrame({"truth": truth, "margin": svm.decision_function(sides[1][held_out])})


def scores(result):
    truth = result["truth"]
    guess = result["margin"] > 0
    specificity, sensitivity = recall_score(truth, guess, average=None)
    return {
        "accuracy": (truth == guess).mean(),
        "sensitivity": sensitivity,
        "specificity": specificity,
        "balanced": (sensitivity + specificity) / 2,
        "AUC": roc_auc_score(truth, result["margin"]),
        "positives": truth.mean(),
    }


def standard_error(values):
    """Of a mean over splits that share subjects (Nadeau and Bengio 2003)."""
    return values.std() * np.sqrt(1 / len(values) + TEST_SIZE / (1 - TEST_SIZE))


def study(scans, volumes, names, problems=PROBLEMS, covariates=None):
    """The held-out results under each (problem, feature set, split)."""
    results = {}
    rng = np.random.default_rng(0)
    for split, (everyone, test) in enumerate(splits(scans)):
        for name in names:
            train = everyone
            reference = None
            if name == "F1 as published":  # a small reference cohort, which the SVM never sees
                reference = some(everyone[everyone["reference"]], N_REFERENCE, rng)
                train = everyone.drop(reference.index)
            sides = features(name, train, test, volumes, reference, covariates)
            for problem in problems:
                results[problem, name, split] = classify(sides, train, test, problem)
    return results


def per_split(results):
    table = pd.DataFrame({key: scores(result) for key, result in results.items()}).T
    return table.rename_axis(["problem", "features", "split"])


def summary(results):
    table = per_split(results)
    groups = table.groupby(["problem", "features"], sort=False)
    means = groups.mean().assign(SE=groups["accuracy"].agg(standard_error))
    means["published"] = [
        "{:.3f} {:.3f} {:.3f}".format(*PUBLISHED[k]) if k in PUBLISHED else "" for k in means.index
    ]
    return means.loc[means.index.unique("problem")]


def gain_over_raw(values):
    """Raw volumes' mean score, and each other column's paired difference from it."""
    gains = values.drop(columns="raw").sub(values["raw"], axis=0)
    cells = {name: f"{gain.mean():+.3f} ± {standard_error(gain):.3f}" for name, gain in gains.items()}
    return {"raw": f"{values['raw'].mean():.3f}"} | cells


def accuracy_gains(results):
    accuracy = per_split(results)["accuracy"].unstack("features")[FEATURES].drop(columns="F2")
    return pd.DataFrame({problem: gain_over_raw(accuracy.loc[problem]) for problem, *_ in results}).T


def leads(results, visits, problem, before="MCI", after="AD", rows=None, always=False):
    """Lead time and accuracy of F2 at the visits in the mask `rows`, averaged over the splits."""
    table = []
    for (solved, name, _), result in results.items():
        if (solved, name) == (problem, "F2"):
            result = result if rows is None else result[rows.loc[result.index]]
            guess = (result["margin"] > 0) | always
            predicted = guess.map({True: after, False: before}).reindex(visits.index)
            lead = lead_time(visits, predicted, before=before, after=after)
            table.append(asdict(lead) | {"accuracy": (guess == result["truth"]).mean()})
    return pd.DataFrame(table).mean()


def leads_by_age(results, visits, sexes):
    ages = age_groups(visits)
    table = pd.DataFrame({age: leads(results, visits, "cAD / sMCI", rows=ages == age) for age in AGES}).T
    table["published lead"] = np.mean([PUBLISHED_LEAD[sex] for sex in sexes], axis=0)
    table["published accuracy"] = np.mean([PUBLISHED_ACCURACY[sex] for sex in sexes], axis=0)
    return table


def variant_markers(scans, volumes):
    """With every stable control, and how often with as few as the paper had of one sex."""
    controls = scans.loc[scans["reference"], ["age", *volumes]]
    rng = np.random.default_rng(0)
    whole = NullModelResidualTransformer().fit(controls).summary()
    draws = [some(controls, N_REFERENCE // 2, rng) for _ in range(100)]
    small = [NullModelResidualTransformer().fit(draw).summary()["variant"] for draw in draws]
    table = pd.DataFrame(
        {
            "variant": whole["variant"],
            "% of SD a year": 100 * whole["age"] / controls.std(),
            "variant with 23 controls": pd.DataFrame(small).mean(),
        }
    )
    print(f"Stable controls: {len(controls.index.unique('subject'))}")
    print(f"Variant volumes: {whole['variant'].sum()}; with 23 controls: {np.sum(small) / len(small):.0f}")
    named = table.filter(regex="Hippocampus|Lateral Ventricle|Caudate", axis=0)
    return named.assign(published=~named.index.str.contains("Caudate"))


def causes(scans, volumes, manifold):
    """F1 as the data are brought closer to the paper's, a step at a time."""
    adni1 = scans[scans.index.get_level_values("subject") < 2000]  # later phases are numbered from 2000
    controls = adni1[adni1["reference"]]
    half = some(controls, len(controls.index.unique("subject")) // 2, np.random.default_rng(0))
    imaged = scans.dropna(subset=manifold)
    steps = {
        "ADNI1 alone": (adni1, volumes),
        "ADNI1, half of the stable controls": (adni1.drop(half.index), volumes),
        "scans with manifold coordinates, volumes alone": (imaged, volumes),
        "the same, with the coordinates": (imaged, volumes + manifold),
    }
    tables = {step: summary(study(*data, ["F1"], MAIN_PROBLEMS)) for step, data in steps.items()}
    return pd.concat(tables).droplevel("features").swaplevel().loc[MAIN_PROBLEMS]


def training_sets(train, rng):
    """Name, visits and columns to hide, for training sets that are small or confounded with age."""
    ill = train["dx"] == "AD"
    old = train["age"] > train["age"].median()
    for n in (10, 20, 50):
        yield f"{2 * n} subjects", pd.concat([some(train[ill], n, rng), some(train[~ill], n, rng)]), []
    for name, rows in {"patients older": ill == old, "patients younger": ill != old}.items():
        yield name, train[rows], []
        yield f"{name}, age no feature", train[rows], ["age"]


def conditions(scans, volumes):
    """Balanced accuracy for AD against HC. The test side is always left as it is."""
    rng = np.random.default_rng(0)
    records = {}
    for train, test in splits(scans[scans["dx"] != "MCI"], 30):
        for case, chosen, hidden in training_sets(train, rng):
            sets = {name: features(name, chosen, test, volumes) for name in ("raw", "age-corrected", "F1")}
            sets["F1, all controls"] = features("F1", chosen, test, volumes, train[train["reference"]])
            row = {}
            for name, sides in sets.items():
                result = classify([side.drop(columns=hidden) for side in sides], chosen, test, "AD / HC")
                row[name] = scores(result)["balanced"]
            records.setdefault(case, []).append(row)
    return pd.DataFrame({case: gain_over_raw(pd.DataFrame(rows)) for case, rows in records.items()}).T


def on_adni(data):
    visits = adni.load(data)
    volumes = adni.VOLUMES
    scans = labelled(visits, volumes)
    print(f"ADNI: {len(scans)} scans of {len(scans.index.unique('subject'))} subjects")
    show("Variant markers", variant_markers(scans, volumes))
    results = study(scans, volumes, FEATURES)
    show("Classification", summary(results))
    show("Accuracy against raw volumes", accuracy_gains(results))
    lead = {
        "cAD / sMCI": leads(results, visits, "cAD / sMCI"),
        "cAD / sMCI, always AD": leads(results, visits, "cAD / sMCI", always=True),
        "last AD / HC": leads(results, visits, "last AD / HC"),
        "last MCI / HC": leads(results, visits, "last MCI / HC", "CN", "MCI"),
    }
    show("Lead time with F2, years", pd.DataFrame(lead).T)
    show("cAD / sMCI by age", leads_by_age(results, visits, "FM"))
    show("Closer to the paper's data", causes(scans, volumes, adni.MANIFOLD))
    show("When do residuals help?", conditions(scans, volumes))


def on_simulated():
    """What the ADNI tables lack: CSF, education, and a separate study for each sex."""
    cohort = make_cohort(1500, random_state=0)
    cutoffs = estimate_csf_cutoffs(cohort.visits)
    show("Simulated: CSF cut-offs", {"estimated": cutoffs, "published": {"abeta": 192, "tau": 93}}, 1)
    for sex, visits in cohort.visits.groupby("sex"):
        scans = labelled(visits, cohort.volumes, csf_profile(visits, cutoffs))
        results = study(scans, cohort.volumes, FEATURES, MAIN_PROBLEMS, ["education"])
        show(f"Simulated, sex {sex}: classification", summary(results))
        show(f"Simulated, sex {sex}: accuracy against raw volumes", accuracy_gains(results))
        show(f"Simulated, sex {sex}: cAD / sMCI by age", leads_by_age(results, visits, sex))


if __name__ == "__main__":
    on_adni(parser(__doc__).parse_args().data)
    on_simulated()

"""Run by `normative.py` in PCNtoolkit's own environment: centiles and time for each fold of a table."""

import json
import sys
import time
from importlib.metadata import version
from pathlib import Path

import pandas as pd
from pcntoolkit import BLR, BsplineBasisFunction, NormativeModel, NormData

table = pd.read_csv("visits.csv")
q = json.loads(sys.argv[1])
markers = table.columns.drop(["fold", "age"]).tolist()
result = {"version": version("pcntoolkit"), "seconds": [], "quantiles": []}
for fold in sorted(set(table["fold"])):
    train, test = (
        NormData.from_dataframe("visits", rows.reset_index(drop=True), ["age"], response_vars=markers)
        for rows in (table[table["fold"] != fold], table[table["fold"] == fold])
    )
    regression = BLR(
        heteroskedastic=True,
        warp_name="WarpSinhArcsinh",
        warp_reparam=True,
        basis_function_mean=BsplineBasisFunction(),
    )
    model = NormativeModel(
        regression, savemodel=False, evaluate_model=False, saveresults=False, saveplots=False, save_dir="."
    )
    start = time.perf_counter()
    model.fit(train)
    model.compute_zscores(test)
    result["seconds"].append(time.perf_counter() - start)
    centiles = model.compute_centiles(test, q)["centiles"].sel(response_vars=markers)
    result["quantiles"] += centiles.transpose("observations", "response_vars", "centile").values.tolist()
Path("result.json").write_text(json.dumps(result))

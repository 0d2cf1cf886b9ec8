"""Writes risks_dcurves.csv: the net benefit of the risks in risks.csv at 5 years, by dcurves.

dcurves knows one kind of event, so the competing one is censored. Run in this folder: python risks_dcurves.py
"""

if __name__ == "__main__":
    import pandas as pd
    from dcurves import dca

    table = pd.read_csv("risks.csv").rename(columns={"good 5": "good", "poor 5": "poor"})
    table["event"] = table["event"].eq(1).astype(int)
    thresholds = [k / 10 for k in range(1, 9)]
    curves = dca(table, "event", ["good", "poor"], thresholds, time=5, time_to_outcome_col="duration")
    curves = curves.pivot(index="threshold", columns="model", values="net_benefit")
    curves.astype(float).round(10).to_csv("risks_dcurves.csv")

"""The shared columns, with sex and diagnosis in one spelling. A label that is not known stays as typed."""

import re

import pandas as pd

from skadprog._table.frames import ordered_labels
from skadprog.cohort._stages import ALZHEIMER
from skadprog.datasets._readers import cells

# The columns that describe a visit and are not markers, with the other names that people give them.
SHARED = {
    "date": ("visitdate", "examdate"),
    "age": ("ageatvisit", "ageyears"),
    "sex": ("gender",),
    "education": ("educ", "educationyears", "yearsofeducation"),
    "site": ("center", "centre"),
    "dx": ("diagnosis",),
}
SHARED_KEYS = frozenset(SHARED).union(*SHARED.values())
SEX_CODES = {"1": "M", "2": "F"}  # as ADNI, NACC and OASIS give them

_AD = r"(ad|alzheimers?(disease)?)"
_MCI = r"([el]?mci|mildcognitiveimpairment)"
# Without case, spaces, and the punctuation that changes no meaning. "AD?" and "CN+" say more than AD and CN.
SPELLINGS = {
    "sex": {"F": "f|female|woman", "M": "m|male|man"},
    "dx": {
        "CN": r"cn|nl|nc|hc|cu|smc|normal(cognition)?|healthy|(healthy|normal)?control"
        r"|cognitively(normal|unimpaired)",
        "MCI": rf"{_MCI}((not|(un)?likely|possibly|probably)?dueto{_AD})?",
        "AD": rf"(probable)?{_AD}(dementia)?|dementia(dueto{_AD})?",
    },
}
SILENT = re.compile(r"[\s_.,'’()]|(?<=\w)-(?=\w)")


def known_label(label: str, name: str) -> str | None:
    bare = SILENT.sub("", label.casefold())
    return next((shared for shared, pattern in SPELLINGS[name].items() if re.fullmatch(pattern, bare)), None)


def shared_spelling(column: pd.Series, name: str) -> pd.Series:
    typed: dict[str, str] = {}  # the first spelling of each label that is not known

    def spell(label: str) -> str:
        shared = known_label(label, name)
        if shared:
            return shared
        steps = [known_label(step, name) for step in re.split(r"(?i) to ", label)]  # "MCI to Dementia"
        last_step = steps[-1] if all(steps) else None
        return last_step or typed.setdefault(label.casefold(), label)

    return cells.each(cells.text(column), spell)


def graded_diagnosis(column: pd.Series) -> pd.Series:
    """In the shared spelling, and as grades if the order is known: the file's own, or CN, MCI, AD."""
    spelt = shared_spelling(column, "dx")
    stages = list(ALZHEIMER)
    if not spelt.dropna().isin(stages).all():
        own = ordered_labels(column)
        if not own:
            return spelt
        stages = shared_spelling(pd.Series(own), "dx").dropna().unique().tolist()
    return spelt.astype(pd.CategoricalDtype(stages, ordered=True))

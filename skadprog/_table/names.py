"""What the name of a column or of a class says of it."""

import re
from collections.abc import Hashable

_PERSON = "u?subj(ect)?|sub|participant|pat(ient)?|pt|person|case|record"
_ID_OF_PERSON = re.compile(rf"({_PERSON})[\W_]*(id|no|nr|number)?|((r|p|s|e|study)[\W_]*)?id", re.IGNORECASE)
_ANY_ID = re.compile(r".*([\W_](id|Id|ID)|[a-z](Id|ID))")
_STAGES = (
    "cn cu nc nl hc ctl control controls normal healthy cognitivelynormal nondemented none",
    "scd smc",
    "emci earlymci",
    "mci mildcognitiveimpairment",
    "lmci latemci",
    "mild",
    "moderate",
    "ad dementia demented severe patient patients",
)


def is_age(name: Hashable) -> bool:
    return isinstance(name, str) and name.lower() == "age"


def names_people(name: Hashable) -> bool:
    """Such as RID or participant_id."""
    return isinstance(name, str) and _ID_OF_PERSON.fullmatch(name) is not None


def names_id(name: Hashable) -> bool:
    """Of people, or of anything else, such as scan_id."""
    return names_people(name) or (isinstance(name, str) and _ANY_ID.fullmatch(name) is not None)


def only_numbered(names: list[Hashable]) -> bool:
    """Whether these are positions, or made from them, as in x0, x1: then they say no more than an array."""
    return all(not isinstance(name, str) or name.endswith(str(k)) for k, name in enumerate(names))


def usual_order(labels: list) -> list | None:
    """The labels from mild to severe, if all are usual names of different stages."""
    stage = {word: k for k, words in enumerate(_STAGES) for word in words.split()}
    places = [stage.get(re.sub(r"[\W_]", "", str(label).lower())) for label in labels]
    if None in places or len(set(places)) < len(places):
        return None
    return [label for _, label in sorted(zip(places, labels, strict=True))]

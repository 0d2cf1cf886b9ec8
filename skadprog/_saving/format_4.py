"""Migrations from format 4: private attributes had public names, and markers did not keep their sign."""

from skadprog._saving.plain import Fields, Saved


def curves(fields: Fields) -> Saved:
    new_names = {"columns_": "_roles", "curves_": "_curves"}
    return Saved("QuantileProgressionModel/2", _renamed(fields, new_names))


def classifier(fields: Fields) -> Saved:
    new_names = {"timed_": "_timed", "slopes_": "_slopes", "intercepts_": "_intercepts"}
    return Saved("ProgressClassifier/2", _renamed(fields, new_names))


def markers(fields: Fields) -> Saved:
    """Their lowest knot stood for their lowest value."""
    return Saved("Markers/2", fields | {"positive": fields["values"][:, 1] > 0})


def _renamed(fields: Fields, new_names: dict[str, str]) -> Fields:
    return {new_names.get(name, name): value for name, value in fields.items()}

"""`save` and `load`."""

import copy
import os
import warnings
from collections.abc import Sequence
from pathlib import Path
from typing import IO, Any

import pandas as pd
import sklearn
from sklearn.base import BaseEstimator
from sklearn.exceptions import InconsistentVersionWarning

from skadprog._files import replace_when_complete
from skadprog._saving import archive, audit
from skadprog._saving.objects import build, take_apart
from skadprog._saving.plain import is_from, parts


def save(model: BaseEstimator, path: str | os.PathLike, *, trusted: Sequence[str] = ()) -> None:
    """Write a model to a file that a colleague can open without running code from it.

    The file replaces `path` only once it is complete and has been read back. Our estimators put no rows and
    no subject ids in it. Others may: a support vector machine keeps some training rows.

    Parameters
    ----------
    model : estimator
        One of ours, or a scikit-learn pipeline or search.
    path : str or path
        By convention it ends in ``.skops``.
    trusted : list of str, default=()
        Full names of further classes and functions in the model. `load` will need the same list.

    Examples
    --------
    >>> from tempfile import mkdtemp
    >>> import skadprog
    >>> path = mkdtemp() + "/curves.skops"
    >>> skadprog.save(skadprog.QuantileProgressionModel(smoothness=2.0), path)
    >>> skadprog.load(path)
    QuantileProgressionModel(smoothness=2.0)
    """
    from skadprog import __version__

    if not isinstance(model, BaseEstimator):
        raise ValueError(
            f"`model` must be an estimator, not a {type(model).__name__}. Use save(model, path)."
        )
    if any(isinstance(part, pd.Series | pd.DataFrame) for part in parts(model)):
        raise ValueError(
            "The model holds a pandas table, which may name subjects, as a search does whose scorer was "
            "given `converted`. Save the search's `best_estimator_`."
        )
    try:
        plain = take_apart(copy.deepcopy(model))
        header = {
            "skadprog": __version__,
            "scikit-learn": sklearn.__version__,
            "answers": audit.answers(plain),
        }
        for part in parts(audit.learners(plain)):
            # Only `fit` uses a compiled loss, and its name differs between releases of scikit-learn.
            if hasattr(part, "closs"):
                part.closs = None
        buffer = archive.pack(plain, header)
    except Exception as error:
        raise ValueError(f"The model holds something that cannot be saved: {error}") from error
    _read(buffer, "The model", trusted)
    with replace_when_complete(path) as draft:
        draft.write_bytes(buffer.getbuffer())


def load(path: str | os.PathLike, *, trusted: Sequence[str] = ()) -> Any:
    """Open a model that `save` wrote. No code from the file is run.

    Open only files from a source that you trust: one that was tampered with can give wrong answers.

    Parameters
    ----------
    path : str or path
        The file.
    trusted : list of str, default=()
        Full names of further classes and functions to accept. The file can call them with any arguments,
        so list only those that you know to be harmless.

    Returns
    -------
    model : estimator

    Raises
    ------
    ValueError
        If the file is cut off, is not ours, has a newer format, or holds something that is not trusted.

    Examples
    --------
    >>> from tempfile import mkdtemp
    >>> import skadprog
    >>> path = mkdtemp() + "/ageing.skops"
    >>> skadprog.save(skadprog.AgeCorrection().fit([[60, 7.5], [70, 7.0], [80, 6.5]]), path)
    >>> skadprog.load(path).transform([[90, 5.0]]).round(1)
    array([[6.]])
    """
    with Path(path).expanduser().open("rb") as file:
        return _read(file, str(path), trusted)


def _read(file: IO[bytes], name: str, trusted: Sequence[str]) -> Any:
    import skops.io

    header = archive.read_header(file, name)
    written = header.get("scikit-learn")
    advice = ""
    if written != sklearn.__version__:
        advice = (
            f" It was saved with scikit-learn {written}, and this is {sklearn.__version__}. "
            "Install that version, or fit the model again."
        )
    try:
        with archive.unpack(file, header["format"]) as unpacked:
            found = skops.io.get_untrusted_types(file=unpacked)
            unknown = [kind for kind in found if kind not in list(trusted) and not audit.is_safe(kind)]
            if not unknown:
                with warnings.catch_warnings(action="ignore", category=InconsistentVersionWarning):
                    model, unchecked = _restore(skops.io.load(unpacked, trusted=found), header)
    except Exception as error:  # skops passes on whatever a damaged file makes a library raise
        raise ValueError(f"{name} cannot be restored: {error}.{advice or ' Get a new copy.'}") from error
    if unknown:
        raise ValueError(
            f"{name} holds {unknown}, which skadprog does not know to be safe. Leave that out (of a search, "
            f"save `best_estimator_`), or, if you know it to be harmless, list it in `trusted`.{advice}"
        )
    if advice and unchecked:
        versions = {"current_sklearn_version": sklearn.__version__, "original_sklearn_version": written}
        warnings.warn(
            InconsistentVersionWarning(estimator_name=type(model).__name__, **versions), stacklevel=3
        )
    return model


def _restore(plain: Any, header: dict[str, Any]) -> tuple[BaseEstimator, bool]:
    """The model, and whether it holds estimators of scikit-learn whose answers could not be checked."""
    audit.check_trees(plain)
    audit.check_answers(plain, header["answers"])
    rest = parts(plain, stop=set(map(id, audit.learners(plain))))
    unchecked = any(is_from("sklearn", part) and isinstance(part, BaseEstimator) for part in rest)
    model = build(plain)
    if not isinstance(model, BaseEstimator):
        raise ValueError("it holds no estimator")
    return model, unchecked

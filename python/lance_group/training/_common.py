"""Types and checks that the training modules share."""

import importlib
import logging
import operator
from collections.abc import Callable, Iterable
from typing import Any, TypeAlias

import numpy.typing as npt

from ..errors import InvalidError

Array: TypeAlias = npt.NDArray[Any]
# The built-in `map`, or that of a pool of threads.
Map: TypeAlias = Callable[[Callable[[Any], Any], Iterable[Any]], Iterable[Any]]

log = logging.getLogger("lance_group")

# How to leave out rows by any column. `Rows.filter` sees only those of a view's base.
BY_FILTER = "with group.view(..., result_filter=...), or with filter() if the base has the column"


def optional(module: str, extra: str) -> Any:
    """Imports a module that comes with one of the package's extras."""
    try:
        return importlib.import_module(module)
    except ImportError as error:
        remedy = f"run `pip install 'lance-group[{extra}]'`"
        raise ImportError(f"{module} is needed for {extra}; {remedy}") from error


def whole(name: str, value: Any, least: int) -> int:
    """The argument `name`, which must be a whole number of at least `least`."""
    if not hasattr(value, "__index__") or operator.index(value) < least:
        raise InvalidError(f"'{name}' is {value!r}; give a whole number of at least {least}")
    return operator.index(value)


def one_of(name: str, value: str, choices: Iterable[str]) -> None:
    """Checks that the argument `name` is among `choices`."""
    if value not in choices:
        raise InvalidError(f"'{name}' is {value!r}; give one of {', '.join(map(repr, choices))}")


def listed(names: str | Iterable[str]) -> list[str]:
    """One name or several, as a list without repeats."""
    return [names] if isinstance(names, str) else list(dict.fromkeys(names))

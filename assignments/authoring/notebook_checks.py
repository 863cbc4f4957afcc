"""What a notebook needs to check its reader's answers: copied whole into each, never imported."""

import inspect
import traceback
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any

_failing: dict[Any, tuple[str, Any]] = {}  # the answer that each failed check was testing


def check(test: Callable[[], None]) -> None:
    """Run a check at once, and say how it went."""
    name = test.__name__.replace("_", " ")
    code = test.__code__
    *_, answer = [(name, test), *_used_by(test, through=code.co_filename)]  # the last one defined
    _failing[name, code.co_names] = answer
    try:
        test()
    except NotImplementedError:
        print(f"waiting  {name}: not answered yet")
    except AssertionError as mistake:
        print(f"FAILED   {name}: {mistake}")
    except (Exception, SystemExit) as error:
        _explain(name, error, test.__globals__, code.co_filename)
    else:
        print(f"passed   {name}")
        del _failing[name, code.co_names]
        return
    if earlier := [e for e in _used_by(answer[1]) if e != answer and e in _failing.values()]:
        print(f"         This uses {earlier[0][0]}, which has not passed its own checks.")
        print("         Start there: this answer may be right as it is.")


@contextmanager
def once_answered() -> Iterator[None]:
    """Skip an experiment that needs a function you have not written yet, or have got wrong."""
    try:
        yield
    except NotImplementedError:
        print("waiting  this cell needs your answers above")
    except Exception as error:
        _, (cell, _), *_ = traceback.walk_tb(error.__traceback__)
        _explain("this cell", error, cell.f_globals, cell.f_code.co_filename)


def _explain(name: str, error: BaseException, names: dict[str, Any], cell: str) -> None:
    print(f"FAILED   {name}: {type(error).__name__}: {error}")
    frames = traceback.walk_tb(error.__traceback__)
    *_, (frame, line) = (f for f in frames if f[0].f_globals is names)
    if "NoneType" in str(error):
        print("         Something is None. Is a `return` missing?")
    elif frame.f_code.co_filename != cell:
        print(f"         Look at line {line}, in {frame.f_code.co_name}.")
    elif isinstance(error, NameError):
        print("         Run the cells above first, and keep the names that they define.")
    else:
        print("         Compare what your function takes and returns with its docstring.")


def _used_by(function: Any, through: str = "") -> list[tuple[str, Any]]:
    """List the notebook's functions that one uses, by way of any cell or only `through` one."""
    names = function.__globals__
    ours = {n: f for n, f in names.items() if inspect.isfunction(f) and f.__globals__ is names}
    codes, used = [function.__code__], set[str]()
    for code in codes:
        if through in ("", code.co_filename):
            new = (ours.keys() & code.co_names) - used
            used |= new
            codes += [*filter(inspect.iscode, code.co_consts), *(ours[n].__code__ for n in new)]
    return [(n, f) for n, f in ours.items() if n in used and f.__code__.co_filename != through]

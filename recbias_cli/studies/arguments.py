"""A study's own options are checked by their annotations, from whichever interface they come."""

import functools
import inspect
from collections.abc import Callable
from typing import ParamSpec

from recbias_cli.messages import InputError
from recbias_cli.parameters import convert
from recbias_cli.settings import Setup
from recbias_cli.studies.result import Result

Options = ParamSpec("Options")


def study(function: Callable[Options, Result]) -> Callable[Options, Result]:
    signature = inspect.signature(function)

    @functools.wraps(function)
    def checked(*args: Options.args, **kwargs: Options.kwargs) -> Result:
        bound = signature.bind(*args, **kwargs)
        if not isinstance(bound.arguments["setup"], Setup):
            raise InputError(f"{function.__name__} takes a Setup first, as in Setup(dataset, algo)")
        for name, value in bound.arguments.items():
            bound.arguments[name] = convert(value, signature.parameters[name].annotation, name)
        return function(*bound.args, **bound.kwargs)

    return checked

"""The fix that `mitigate` chose, as a file that `recommend` applies."""

import json
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Self

from recbias_cli.messages import InputError
from recbias_cli.parameters import configure, param, values_of
from recbias_cli.settings import MAX_LIST_LENGTH

VERSION = 1


@dataclass
class Fix:
    algorithm: str | None = param(None, "The model with its parameters; none for candidates from a file.")
    rerank: str | None = param(None, "The re-ranker with its parameters.")
    refits: bool = param(False, "Whether the fix is one of the model's own parameters.")
    rated: bool = param(False, "Whether the scores are predicted ratings.")
    top_n: int = param(10, "The length of the lists that it was chosen for.", 1, MAX_LIST_LENGTH)

    def document(self) -> dict[str, Any]:
        return {"version": VERSION, **values_of(self)}

    @classmethod
    def read(cls, source: str | Path | Mapping[str, Any]) -> Self:
        try:
            values = dict(source if isinstance(source, Mapping) else json.loads(Path(source).read_bytes()))
        except (OSError, ValueError, TypeError) as error:
            raise InputError(f"cannot read the setting {source}: {error}") from None
        if (version := values.pop("version", None)) != VERSION:
            raise InputError(
                f"the setting has version {version}; this recbias reads version {VERSION}, as mitigate writes it"
            )
        return configure(cls, "setting", values)

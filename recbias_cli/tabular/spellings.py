"""How people write numbers, and the names of columns that hold ids."""

import re

import numpy as np
import pandas as pd

from recbias_cli.numerics import Array

TRUTH = {"true": "1", "false": "0", "yes": "1", "no": "0", "t": "1", "f": "0", "y": "1", "n": "0"}
NULLS = ("", "\\N", "NULL", "null")  # as databases export a gap
ID_WORDS = ("no", "nr", "number", "key", "sku", "zip")
NO_IDS = re.compile(r"(.*paid|(in)?valid|bid|grid|kid|mid|aid|void|acid|solid|liquid|fluid|rapid|hybrid|android)")


def last_word(name: str) -> str:
    """In lower case.

    >>> last_word("pricePaid"), last_word("Supplier ID"), last_word("directorID")
    ('paid', 'id', 'id')
    """
    return str(["", *re.findall(r"[A-Z]+(?![a-z])|[A-Z]?[a-z]+", name)][-1].lower())


def is_id_name(name: str) -> bool:
    """
    >>> [is_id_name(name) for name in ("shop_id", "appid", "postcode", "Order No.", "price_paid", "casino")]
    [True, True, True, True, False, False]
    """
    word = last_word(name)
    return word in ID_WORDS or (word.endswith(("id", "code")) and not NO_IDS.fullmatch(word))


def parse_numbers(spellings: Array, counts: bool) -> tuple[Array, int | None]:
    """Numbers with a decimal comma or thousands marks, NaN for anything else, and the place of one that has either.

    With `counts` the numbers should be whole, so that 1,024 and 1.024 are a thousand.
    """
    texts = (
        pd.Series(spellings, dtype="str").str.normalize("NFKC").str.lower().str.replace("\u2212", "-").replace(TRUTH)
    )
    texts = texts.str.replace("[ '\u2019]([0-9]{3})", r"\1", regex=True)
    texts = texts.str.replace(r"^\((.+)\)$", r"-\1", regex=True).str.replace(r"^(.+)-$", r"-\1", regex=True)  # ledgers
    doubtful = None
    for mark, other in (".,", ",."):
        marked = texts[texts.str.contains(mark, regex=False)]
        whole_part = marked.str.replace(rf"\{other}\d+$", "", regex=True)
        if len(marked) and whole_part.str.fullmatch(rf"[-+]?[1-9]\d{{0,2}}(?:\{mark}\d{{3}})+").all():
            among_plain = len(marked) < len(texts)
            has_both = texts.str.contains(other, regex=False).any()
            if (counts and (among_plain or mark == ",")) or has_both or (marked.str.count(rf"\{mark}") > 1).any():
                texts = texts.str.replace(mark, "", regex=False)
            elif among_plain:
                doubtful = int(marked.index[0])
    values = pd.to_numeric(texts.str.replace(",", ".", regex=False), errors="coerce")
    return values.to_numpy(dtype=float, na_value=np.nan), doubtful

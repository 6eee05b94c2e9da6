"""One look for all figures: an algorithm keeps its colour and marker everywhere."""

import re
import zlib
from collections.abc import Sequence
from itertools import count
from typing import Any

from recbias_cli.models.registry import MODELS
from recbias_cli.ranking.registry import RERANKERS

# Okabe and Ito's colour-blind palette, with a darker yellow. Colour and marker cycle at coprime
# lengths, so the first 88 series differ in at least one, and neighbours differ in both.
COLOURS = ("#000000", "#E69F00", "#56B4E9", "#009E73", "#9A8700", "#0072B2", "#D55E00", "#CC79A7")
MARKERS = ("o", "s", "^", "D", "v", "P", "X", "*", "<", "h", ">")
DASHES = ("-", "--", ":", "-.", (0, (6, 2, 1, 2, 1, 2)), (0, (8, 3)))
HATCHES = ("", "///", "...", "xxx", "---")
PLACES = {name: place for place, name in enumerate([*MODELS, *RERANKERS])} | {"control": 0}  # an arm, in black
PLACES |= {"none": 0, "head": 6, "tail": 5}

RC: dict[str, Any] = {
    "font.size": 9,
    "axes.spines.top": False,
    "axes.spines.right": False,
    "axes.grid": True,
    "axes.axisbelow": True,
    "axes.formatter.useoffset": False,
    "grid.color": "#e6e6e6",
    "legend.frameon": False,
    "lines.linewidth": 1.4,
    "text.parse_math": False,  # a name with $ stays text
    "savefig.dpi": 130,
    "svg.hashsalt": "recbias",
    "pdf.fonttype": 42,
}
IN_A_COLUMN: dict[str, Any] = {"font.size": 7, "xtick.labelsize": 5.5, "ytick.labelsize": 6, "lines.linewidth": 1}


def looks(labels: Sequence[str]) -> dict[str, dict[str, Any]]:
    """Matplotlib properties for each series. An algorithm's variants are hollow, each with its own dashes.

    While there are colours enough, a re-ranked algorithm gets one of its own.
    """
    families = {label: re.split(r"[:+]| \(", label)[0] for label in labels}
    families = {label: family if family in PLACES else label.partition("+")[0] for label, family in families.items()}
    apart = {label: label if "+" in label else family for label, family in families.items()}
    families = apart if len(set(apart.values())) <= len(COLOURS) else families
    places = {family: PLACES[family] for family in families.values() if family in PLACES}
    for family in dict.fromkeys(families.values()):
        if family not in places:  # the user's own: by its name, in a colour that is free if there is one
            used = {place % len(COLOURS) for place in places.values()}
            start = len(MODELS) + len(RERANKERS) + zlib.crc32(family.encode()) % 48
            free = (place for place in count(start) if len(used) == len(COLOURS) or place % len(COLOURS) not in used)
            markers = {place % len(MARKERS) for place in places.values()} if len(places) < len(MARKERS) else set()
            places[family] = next(place for place in free if place % len(MARKERS) not in markers)
    styles = {}
    for label, family in families.items():
        siblings = sorted((other for other in labels if families[other] == family), key=lambda other: other != family)
        variant = siblings.index(label)
        colour = COLOURS[places[family] % len(COLOURS)]
        marker = MARKERS[places[family] % len(MARKERS)]
        styles[label] = {
            "color": colour,
            "marker": marker,
            "markersize": 8 if marker == "*" else 5.5,
            "fillstyle": ("full", "none", "left", "right", "top", "bottom")[variant % len(DASHES)],
            "linestyle": DASHES[variant % len(DASHES)],
        }
    return styles


def fillings(styles: dict[str, dict[str, Any]]) -> dict[str, dict[str, Any]]:
    """The same for bars, which have no marker: a colour that is taken gives way to a free one, or else is hatched."""
    free = [colour for colour in COLOURS if all(style["color"] != colour for style in styles.values())]
    taken: list[str] = []
    found = {}
    for label, style in styles.items():
        colour = free.pop(0) if style["color"] in taken and free else style["color"]
        found[label] = {"facecolor": colour, "edgecolor": "white", "hatch": HATCHES[taken.count(colour) % len(HATCHES)]}
        taken.append(colour)
    return found

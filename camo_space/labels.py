"""Vocabularies: names as people type them, and the ready lists."""

import csv
import os
import re
import unicodedata
from collections.abc import Iterable
from pathlib import Path

from camo_space.errors import CamoSpaceError
from camo_space.options import Labels

MAX_LABELS = 1000
MAX_LABEL_LENGTH = 100
MAX_FILE_BYTES = 1_000_000

# Commas and semicolons of the Latin, CJK and Arabic scripts, tabs and line ends. NFKC folds the full-width ones.
_SEPARATORS = re.compile("[,;\t\r\n\u3001\u060c\u061b\u2028\u2029]")
_LIST_MARK = re.compile(r"^(?:[-*\u2022]|\d+[.)])\s+")
_QUOTES = "\"'[]\u2018\u2019\u201c\u201d "
_FILE_NAME = re.compile(r"[^,;\n]*\.(?:txt|csv|tsv)", re.IGNORECASE)
# Comments, a pasted code fence, and Excel's note of its separator.
_NO_NAMES = re.compile(r'^[^\S\n]*(?:"?#|```|"?sep=).*', re.MULTILINE)
_HEADING = re.compile(r"(?:(?:class|label|species|common)[ _]?)?names?|labels?|class(?:es)?|species|category")


def split_labels(text: str) -> tuple[str, ...]:
    """The names in a text, in order, without blanks or repeats. Never reads a file."""
    return _tidied(_SEPARATORS.split(unicodedata.normalize("NFKC", text)))


def read_labels(labels: Labels) -> tuple[str, ...]:
    """The names in a text, a text file, a table or a list. A list's items are never split."""
    if isinstance(labels, os.PathLike) or (isinstance(labels, str) and _names_a_file(labels)):
        path = Path(labels)
        text = _NO_NAMES.sub("", _text_of(path))
        return _table_names(text, path) if path.suffix.lower() in (".csv", ".tsv") else split_labels(text)
    if isinstance(labels, str):
        return split_labels(labels)
    names = list(labels) if isinstance(labels, Iterable) else [labels]
    if strays := [name for name in names if not isinstance(name, str)]:
        raise CamoSpaceError(f"labels holds {strays[0]!r:.40}; expected text, a text file or a list of names.")
    return _tidied(names)


def _table_names(text: str, path: Path) -> tuple[str, ...]:
    """One row of names, or one column: the only one with words, or the only one with a heading such as "name"."""
    try:
        table = csv.reader(text.splitlines(keepends=True), delimiter=max(",;\t", key=text.count), skipinitialspace=True)
        rows = [row for row in table if any(map(str.strip, row))]
    except csv.Error as error:
        raise CamoSpaceError(f"The labels file {path} is not a table: {error}.") from error
    if len(rows) < 2:
        return _tidied(rows[0] if rows else [])
    columns: dict[int, list[str]] = {}
    for row in rows:
        for index, cell in enumerate(row):
            columns.setdefault(index, []).append(cell)
    named = [columns[index][1:] for index, cell in enumerate(rows[0]) if _HEADING.fullmatch(cell.strip().lower())]
    worded = [cells for cells in columns.values() if any(map(str.isalpha, "".join(cells)))]
    if len(candidates := named or worded) > 1:
        raise CamoSpaceError(
            f"The labels file {path} has {len(candidates)} columns that could hold the names. "
            "Keep one, or give just that one the heading 'name'."
        )
    return _tidied(candidates[0] if candidates else [])


def _names_a_file(text: str) -> bool:
    # A bare word is a name even beside a file called that. os.path takes any text without raising.
    return bool(_FILE_NAME.fullmatch(text)) or (bool(re.search(r"[./\\]", text)) and os.path.isfile(text))  # noqa: PTH113


def _text_of(path: Path) -> str:
    try:
        if path.stat().st_size > MAX_FILE_BYTES:
            raise CamoSpaceError(
                f"{path} is over {MAX_FILE_BYTES:,} bytes; expected a list of up to {MAX_LABELS} names."
            )
        text = path.read_text(encoding="utf-8-sig")
    except OSError as error:
        raise CamoSpaceError(f"The labels file {path} cannot be read: {error.strerror}.") from error
    except UnicodeDecodeError as error:
        raise CamoSpaceError(f"The labels file {path} is not UTF-8 text. Save it as UTF-8.") from error
    return text


def _tidied(names: Iterable[str]) -> tuple[str, ...]:
    unique: dict[str, str] = {}
    for raw in names:
        words = unicodedata.normalize("NFKC", raw).replace("\ufeff", "").replace("\u200b", "").split()
        name = _LIST_MARK.sub("", " ".join(words)).strip(_QUOTES)
        if any(unicodedata.category(character) in ("Cc", "Cs") for character in name):
            raise CamoSpaceError(f"The name {name!r:.40} holds a control character. Give plain text, in UTF-8.")
        if len(name) > MAX_LABEL_LENGTH:
            raise CamoSpaceError(
                f"The name {name[:30]!r}... has {len(name)} characters; the limit is {MAX_LABEL_LENGTH}. "
                "Separate names by commas or lines."
            )
        if name:
            unique.setdefault(name.casefold(), name)
    if not unique:
        raise CamoSpaceError("No names came. Give at least one, such as 'frog, moth', or leave labels out.")
    if len(unique) > MAX_LABELS:
        raise CamoSpaceError(f"{len(unique):,} names came; the limit is {MAX_LABELS:,}.")
    return tuple(unique.values())


# The classes of OVCamo (Pang et al., 2024), which spells raccoon "reccoon".
OVCAMO_SEEN = split_labels(
    "mantis, owl, grasshopper, katydid, snake, spider, lizard, snow leopard, human, seahorse, pipefish, flatfish, "
    "frog, succulent plant"
)
OVCAMO_UNSEEN = split_labels(
    "owlfly larva, grouse, frogmouth, bat, bee, bittern, mockingbird, dragonfly, heron, egyptian nightjar, potoo, "
    "cicada, butterfly, moth, slug, raccoon, monkey, kangaroo, mongoose, lion, elephant, jerboa, snail, duck, cheetah, "
    "giraffe, ant, beetle, wolf, rabbit, tiger, squirrel, polar bear, deer, dog, scorpion, arctic fox, goat, hedgehog, "
    "chameleon, leopard, worm, stick insect, cat, crocodilefish, batfish, clownfish, frogfish, seadragon, stingaree, "
    "crocodile, starfish, hermit crab, cuttlefish, shrimp, seal, crab, octopus, turtle, scorpionfish, "
    "non-succulent plant"
)
DEFAULT_VOCABULARY = OVCAMO_SEEN + OVCAMO_UNSEEN

READY_LISTS = {
    "Camouflage masters": DEFAULT_VOCABULARY,
    "Broad groups": split_labels("mammal, bird, reptile, amphibian, fish, insect, spider, crustacean, mollusc, human"),
    "Under water": split_labels(
        "seahorse, pipefish, flatfish, frogfish, scorpionfish, stingray, octopus, cuttlefish, crab, shrimp, starfish"
    ),
    "Small creatures": split_labels(
        "mantis, grasshopper, katydid, stick insect, moth, butterfly, caterpillar, cicada, beetle, spider, snail"
    ),
    "Reptiles and frogs": split_labels("lizard, gecko, chameleon, snake, turtle, crocodile, frog, toad, salamander"),
}

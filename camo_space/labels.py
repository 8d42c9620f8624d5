"""Vocabularies: names as people type them, and the ready lists."""

import csv
import itertools
import os
import re
import unicodedata
from collections.abc import Collection, Iterable, Iterator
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
_FILE_NAME = re.compile(r"[^,;\n]*\.(?:txt|csv|tsv|xlsx?)", re.IGNORECASE)
# Comments, a pasted code fence, and Excel's note of its separator.
_NO_NAMES = re.compile(r'^[^\S\n]*(?:"?#|```|"?sep=).*', re.MULTILINE)
# The headings of a column of names, from the surest: beside "Species", a "Class" is Amphibia.
_HEADINGS = [
    re.compile(pattern)
    for pattern in (
        r"(common|english|vernacular) ?names?|deutscher name|trivialname|nom commun|nom vernaculaire|nombre común",
        r"((class|label|species|animal) ?)?names?|labels?|species|art(name)?|nom|espèce|nombre|especie|naam|soort",
        r"(scientific|latin|taxon) ?names?|binomial|taxon|taxa|nom (scientifique|latin)|nombre científico",
        r"class(es)?|categor(y|ies)|[\w ]+ names?",
    )
]
_TITLE = re.compile(r"\b((check)?list|survey|report)\b|^(species|names) (of|in|at|for|from)\b|:$", re.IGNORECASE)
# A heading lies this near the top, under any title.
_TOP_ROWS = 6
# Unicode, and the code pages in which Excel saves CSV on Windows and the Mac.
_ENCODINGS = (
    *("utf-8", "utf-8-sig", "utf-16", "utf-16-le", "utf-16-be", "utf-32", "mac_roman"),
    *(f"cp{page}" for page in (874, 932, 949, *range(1250, 1258))),
    *("gb18030", "big5"),
)


def split_labels(text: str) -> tuple[str, ...]:
    """The names in a text, in order, without blanks or repeats. Never reads a file."""
    return _tidied(_SEPARATORS.split(unicodedata.normalize("NFKC", text)))


def read_labels(labels: Labels) -> tuple[str, ...]:
    """The names in a text, a text file, a table or a list. A list's items are never split."""
    if isinstance(labels, os.PathLike) or (isinstance(labels, str) and _names_a_file(labels)):
        path = Path(labels)
        text = _NO_NAMES.sub("", _text_of(path))
        try:
            return _names_in(text, path)
        except csv.Error as error:
            raise CamoSpaceError(f"The labels file {path} is not a table: {error}.") from error
    if isinstance(labels, str):
        return split_labels(labels)
    names = list(labels) if isinstance(labels, Iterable) else [labels]
    if strays := [name for name in names if not isinstance(name, str)]:
        raise CamoSpaceError(f"labels holds {strays[0]!r:.40}; expected text, a text file or a list of names.")
    return _tidied(names)


def _names_in(text: str, path: Path) -> tuple[str, ...]:
    """A table's column of names, or else a text's names. Titles and headings are none."""
    is_table, lines = path.suffix.lower() in (".csv", ".tsv"), text.splitlines(keepends=True)
    delimiters = sorted(",;\t", key=text.count, reverse=True) if is_table else ["\t"]
    for delimiter in delimiters:
        heading, start = _heading(lines, delimiter)
        if heading and (below := "".join(lines[start:]).strip("\r\n")):
            if len(heading) > 1:
                return _column(_rows(below, delimiter), _named_columns(heading), path)
            # A table of one column has no delimiter, whatever commas its names hold.
            return _column(_rows(below, "\t"), [0], path) if is_table else split_labels(below)
    if not is_table:
        return split_labels("".join(itertools.dropwhile(lambda line: _is_title(_SEPARATORS.split(line)), lines)))
    rows = list(itertools.dropwhile(_is_title, _rows(text, delimiters[0])))
    if len(rows) < 2:
        return _tidied(rows[0] if rows else [])
    # Words above a column of numbers are headings, in any language.
    numbers = {index for row in rows[1:] for index, cell in enumerate(row) if cell.strip()} - _worded_columns(rows[1:])
    rows = rows[1:] if numbers & _worded_columns(rows[:1]) else rows
    return _column(rows, _worded_columns(rows), path)


def _heading(lines: list[str], delimiter: str) -> tuple[list[str], int]:
    """The row of headings, or none, and the index of the line below it."""
    table = csv.reader(lines, delimiter=delimiter, skipinitialspace=True)
    found = [(row, table.line_num) for row in itertools.islice(_filled(table), _TOP_ROWS) if _named_columns(row)]
    # A lone cell such as "Species names" may be the title of the real headings.
    several = ((row, start) for row, start in found if sum(map(bool, row)) > 1)
    return next(several, found[-1] if found else ([], 0))


def _rows(text: str, delimiter: str) -> list[list[str]]:
    return list(_filled(csv.reader(text.splitlines(keepends=True), delimiter=delimiter, skipinitialspace=True)))


def _filled(rows: Iterable[list[str]]) -> Iterator[list[str]]:
    return (row for row in rows if any(map(str.strip, row)))


def _is_title(row: list[str]) -> bool:
    return not "".join(row[1:]).strip() and (not row[0].strip() or bool(_TITLE.search(row[0].strip())))


def _named_columns(row: list[str]) -> list[int]:
    words = [" ".join(re.split(r"[\s_.-]+", re.sub(r"\(.{0,40}\)|[:*]", "", cell.lower()))).strip() for cell in row]
    matches = ([index for index, cell in enumerate(words) if heading.fullmatch(cell)] for heading in _HEADINGS)
    return next(filter(None, matches), [])


def _worded_columns(rows: list[list[str]]) -> set[int]:
    cells = ((index, cell) for row in rows for index, cell in enumerate(row) if cell.upper() not in ("NA", "N/A"))
    return {index for index, cell in cells if any(map(str.isalpha, cell))}


def _column(rows: list[list[str]], candidates: Collection[int], path: Path) -> tuple[str, ...]:
    if len(candidates) > 1:
        raise CamoSpaceError(
            f"The labels file {path} has {len(candidates)} columns that could hold the names. "
            "Keep one, or give just that one the heading 'name'."
        )
    return _tidied(row[index] for row in rows for index in candidates if index < len(row))


def _names_a_file(text: str) -> bool:
    # A bare word is a name even beside a file called that. os.path takes any text without raising.
    return bool(_FILE_NAME.fullmatch(text)) or (bool(re.search(r"[./\\]", text)) and os.path.isfile(text))  # noqa: PTH113


def _text_of(path: Path) -> str:
    import chardet

    try:
        if path.stat().st_size > MAX_FILE_BYTES:
            raise CamoSpaceError(
                f"{path} is over {MAX_FILE_BYTES:,} bytes; expected a list of up to {MAX_LABELS} names."
            )
        data = path.read_bytes()
    except OSError as error:
        raise CamoSpaceError(f"The labels file {path} cannot be read: {error.strerror}.") from error
    found = chardet.detect(data, max_bytes=MAX_FILE_BYTES, include_encodings=_ENCODINGS, no_match_encoding=None)
    try:
        return data.decode(found["encoding"] or "")
    except (LookupError, UnicodeDecodeError) as error:
        raise CamoSpaceError(f"The labels file {path} is not text. Save it as CSV, in UTF-8.") from error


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

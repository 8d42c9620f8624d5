"""results.csv, for a spreadsheet."""

import csv
import io
import re
from collections.abc import Iterable
from typing import Any

from camo_space.jobs.records import Kind, Record, Row

BOX = ("box_left", "box_top", "box_right", "box_bottom")
COLUMNS = ["file", "status", "confidence", "label", "label_score", "label_fits", "label_guess", "captured_at"]
COLUMNS += ["objects", "area", *BOX, "width", "height"]
_FORMULA = re.compile(r"[\s=+\-@\uff1d\uff0b\uff0d\uff20]")


def results_table(rows: Iterable[Row], kinds: list[Kind]) -> bytes:
    pictures: list[Kind] = [kind for kind in kinds if kind != "thumbnail"]
    columns = [*COLUMNS, *pictures, "error", "note"]
    text = io.StringIO()
    csv.writer(text).writerow(columns)
    # Quotes keep a name whole where a spreadsheet splits at semicolons.
    writer = csv.DictWriter(text, columns, quoting=csv.QUOTE_NONNUMERIC)
    writer.writerows(_row(record, pictures) | {"note": ", ".join(marks)} for record, marks in rows)
    # Without the byte order mark, Excel garbles every name that is not ASCII.
    return text.getvalue().encode("utf-8-sig")


def _inert(text: str | None, guard: str = "'") -> str | None:
    return guard + text if text and _FORMULA.match(text) else text


def _row(record: Record, pictures: list[Kind]) -> dict[str, Any]:
    # ./ disarms a formula and leaves a path that still opens.
    row: dict[str, Any] = {"file": _inert(record.file, "./"), "status": record.status, "error": _inert(record.error)}
    if record.size is None or record.confidence is None:
        return row
    row |= {kind: record.picture(kind) for kind in pictures}
    row |= {"confidence": round(record.confidence, 4), "width": record.size[0], "height": record.size[1]}
    row |= {"objects": len(record.objects), "area": sum(found.area for found in record.objects)}
    row["captured_at"] = record.captured_at and record.captured_at.isoformat(" ")
    if record.objects and (largest := record.objects[0]).label_score is not None:
        row |= {"label": _inert(largest.name), "label_guess": _inert(largest.guess), "label_fits": largest.label_fits}
        row["label_score"] = round(largest.label_score, 4)
    if record.objects:
        lefts, tops, rights, bottoms = zip(*(found.box_xyxy for found in record.objects), strict=True)
        row |= zip(BOX, (min(lefts), min(tops), max(rights), max(bottoms)), strict=True)
    return row

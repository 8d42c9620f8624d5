"""A page of thumbnails that opens from the disk, surest first."""

import os
from collections.abc import Sequence
from html import escape
from pathlib import Path
from urllib.parse import quote

from camo_space.jobs.records import TABLE, Record

SECTIONS = {
    "found": ("Found", "Surest first. Check the end of this group for false alarms."),
    "empty": ("Empty", "Nearest to being found first. Check the start of this group for missed animals."),
    "error": ("Errors", "These are tried again on the next run."),
}
HEAD = """<!doctype html>
<html lang="en">
<meta charset="utf-8">
<meta name="viewport" content="width=device-width, initial-scale=1">
<meta http-equiv="Content-Security-Policy" content="script-src 'none'">
<title>camo-space contact sheet</title>
<style>
:root { color-scheme: light dark; font: 15px/1.4 system-ui, sans-serif; scroll-padding-top: 3.5rem }
body { margin: 0 1rem 2rem }
nav { position: sticky; top: 0; display: flex; flex-wrap: wrap; gap: 0 1.2rem; padding: .7rem 0; background: Canvas;
      border-bottom: 1px solid #8885 }
h2 { margin-bottom: 0 }
p, small { opacity: .75 }
section div { display: grid; grid-template-columns: repeat(auto-fill, minmax(min(240px, 44vw), 1fr)); gap: 1rem }
figure { margin: 0; overflow-wrap: anywhere }
img { display: block; width: 100%; aspect-ratio: 4 / 3; object-fit: contain; background: #8882; border-radius: 4px }
small { display: block }
</style>
"""


def contact_sheet(records: Sequence[Record], folder: Path) -> bytes:
    ranked = sorted(records, key=lambda record: -(record.confidence or 0))
    links, sections = [], []
    for status, (title, advice) in SECTIONS.items():
        if cards := [_card(record, folder) for record in ranked if record.status == status]:
            heading = f"{title} ({len(cards):,})"
            links.append(f'<a href="#{status}">{heading}</a>')
            sections.append(
                f'<section id="{status}"><h2>{heading}</h2><p>{advice}</p><div>\n{"".join(cards)}</div></section>\n'
            )
    return (
        f'{HEAD}<nav><b>camo-space</b>{"".join(links)}<a href="{TABLE}">{TABLE}</a></nav>\n{"".join(sections)}'.encode()
    )


def _photo_address(record: Record, folder: Path) -> str:
    source = Path(record.source)
    if source.drive != folder.drive:
        return source.as_uri()
    return quote(Path(os.path.relpath(source, folder)).as_posix())


def _card(record: Record, folder: Path) -> str:
    name = escape(record.file)
    if record.status == "error":
        return f"<figure><b>{name}</b><small>{escape(record.error or '')}</small></figure>\n"
    pictures = {kind: quote(record.picture(kind) or "") for kind in record.picture_bytes}
    thumbnail = pictures.pop("thumbnail")
    addresses = {"photo": _photo_address(record, folder), **pictures}
    label = f"{record.label} (no name fits)" if record.label_fits is False else record.label
    count = f"{len(record.objects)} objects" if len(record.objects) > 1 else None
    facts = escape(" · ".join(fact for fact in (f"{record.confidence:.2f}", label, count) if fact))
    when = f"<small>{record.captured_at}</small>" if record.captured_at else ""
    links = " ".join(f'<a href="{address}">{kind}</a>' for kind, address in addresses.items())
    return (
        f'<figure><a href="{addresses.get("overlay", addresses["photo"])}">'
        f'<img loading="lazy" src="{thumbnail}" alt="{name}"></a>'
        f"<figcaption><b>{facts}</b><br>{name}{when}<small>{links}</small></figcaption></figure>\n"
    )

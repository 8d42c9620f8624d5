"""What the measuring scripts share: their options, and their figures as a table and as JSON."""

import json
import shlex
from collections.abc import Iterator
from dataclasses import KW_ONLY, dataclass, field
from pathlib import Path
from typing import Annotated

import typer

from camo_space.console import Values
from camo_space.data.pairs import PairSet
from camo_space.outputs import OutputFile
from training.runs import options_of, short_name

Row = dict[str, str | int | float | None]

PLACES = 4


@dataclass
class Figures:
    """Make it before the long work, which a wrong --json would waste."""

    script: str
    data: list[str]
    options: Values
    """All others that change the figures."""
    _: KW_ONLY
    json_file: Annotated[Path | None, typer.Option("--json", help="Also write the figures here.")] = None
    every: Annotated[int, typer.Option(min=1, help="Use every Nth photo, from the first.")] = 1
    _output: OutputFile | None = field(init=False)

    def __post_init__(self) -> None:
        kind = f"a report of training.{self.script}"
        self._output = OutputFile(self.json_file, kind, self._is_own) if self.json_file else None

    def thinned(self, pairs: PairSet) -> PairSet:
        return pairs.select(range(0, len(pairs), self.every))

    def report(self, rows: list[Row]) -> None:
        """All rows have the same columns."""
        rows = [{name: round(x, PLACES) if isinstance(x, float) else x for name, x in row.items()} for row in rows]
        lines = [list(rows[0]), *(["-" if value is None else str(value) for value in row.values()] for row in rows)]
        widths = [max(map(len, column)) for column in zip(*lines, strict=True)]
        print("\n".join("  ".join(map(str.ljust, line, widths)).rstrip() for line in lines))
        if self._output:
            document = {"command": shlex.join(self._command()), "rows": rows}
            self._output.write(f"{json.dumps(document, indent=2)}\n".encode())

    def _command(self) -> Iterator[str]:
        yield from ("python", "-m", f"training.{self.script}", *map(short_name, self.data))
        for name, value in (self.options | {"every": self.every if self.every > 1 else None}).items():
            flag = name.replace("_", "-")
            if isinstance(value, bool):
                yield f"--{flag}" if value else f"--no-{flag}"
            elif value is not None:
                yield from (f"--{flag}", short_name(value))

    def _is_own(self, content: bytes) -> bool:
        match json.loads(content):
            case {"command": str(command), "rows": list()}:
                return command.split()[2:3] == [f"training.{self.script}"]
        return False


FIGURE_OPTIONS = options_of(Figures)

"""Finds the photo that an annotation means. Its path is often another machine's, so only the end is matched."""

import itertools
import re
from collections import defaultdict
from pathlib import Path, PurePath, PurePosixPath

from camo_space.files import name_key

Parts = tuple[str, ...]


def parts_of(path: str | PurePath) -> Parts:
    return PurePosixPath(name_key(path)).parts


class PathIndex:
    """A look-up takes the same time however many cameras have used a file's name."""

    def __init__(self, paths: list[Path]) -> None:
        self._with_stem: dict[Parts, list[Path]] = defaultdict(list)
        self._ending_in: dict[Parts, list[Path]] = defaultdict(list)
        self._by_ancestor: dict[Parts, dict[Path, list[Path]]] = {}
        for path in paths:
            parts = parts_of(path.absolute())
            self._with_stem[*parts[:-1], name_key(path.stem)].append(path)
            for start in range(len(parts)):
                self._ending_in[parts[start:]].append(path)

    def twins(self, file: Path) -> list[Path]:
        """The paths that differ from `file` in their suffix alone."""
        return self._with_stem.get(parts_of(file.absolute().with_suffix("")), [])

    def find(self, written: str, source: Path) -> list[Path]:
        """The best matches for a path that is written in the file `source`: none, one, or several that tie.

        The longest end wins, then the file's own folder, then one that it is named after, then the nearest.
        """
        end: Parts = ()
        for part in reversed(parts_of(written)):
            if (part, *end) not in self._ending_in:
                break
            end = (part, *end)
        if len(matches := self._ending_in.get(end, [])) < 2:
            return matches
        source = source.absolute()
        folders = [parts_of(source.parent), *((name,) for name in _phrases(name_key(source.stem))), ()]
        end = next(folder + end for folder in folders if folder + end in self._ending_in)
        if end not in self._by_ancestor:
            self._by_ancestor[end] = defaultdict(list)
            for path in self._ending_in[end]:
                for ancestor in path.absolute().parents:
                    self._by_ancestor[end][ancestor].append(path)
        return next(filter(None, map(self._by_ancestor[end].get, source.parents)), self._ending_in[end])


def _phrases(stem: str) -> list[str]:
    """Each run of words, the longest first: instances_val2017.json goes with val2017/."""
    words = itertools.combinations_with_replacement(re.finditer(r"[^\W_]+", stem), 2)
    return sorted((stem[first.start() : last.end()] for first, last in words), key=len, reverse=True)

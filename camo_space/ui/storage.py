"""The page's files. They lie in one temporary folder, and go when they are old or the page stops."""

import contextlib
import os
import secrets
import shutil
import tempfile
import threading
import time
from collections.abc import Callable, Iterator
from pathlib import Path

from camo_space.errors import CamoSpaceError

PREFIX = "camo-space-page-"
SWEEP_SECONDS = 30
# A running page touches its folder at every sweep, so one this stale belongs to a page that was killed.
ABANDONED_SECONDS = 24 * 3600
# A fifth of a Space's disk.
MAX_BYTES = 10 * 2**30


class Storage:
    def __init__(self, root: Path, keep_minutes: float) -> None:
        self.root, self.keep_minutes = root, keep_minutes
        self.served = root / "served"
        """Gradio's folder: uploads and downloads, under names that cannot be guessed."""
        self.private = root / "private"
        """Never served."""
        self.served.mkdir()
        self.private.mkdir()

    def uploaded(self, name: str) -> Path:
        """The file that a browser names, if it is an upload. This counts as a use."""
        folder, file = os.path.split(name.removeprefix(f"{self.served}{os.sep}"))
        with contextlib.suppress(OSError, ValueError):
            if folder.isalnum() and (path := self.served / folder / file).is_file():
                os.utime(path.parent)
                return path
        raise CamoSpaceError(
            f"That upload is no longer here: uploads are deleted {self.keep_minutes:g} minutes after their last use. "
            "Choose it again."
        )

    def download_path(self, name: str) -> Path:
        folder = self.served / secrets.token_hex(16)
        folder.mkdir()
        return folder / name

    def sweep(self) -> None:
        """Delete what is old, and the oldest of the rest while there is too much."""
        os.utime(self.root)
        entries = []
        for entry in (*self.served.iterdir(), *self.private.iterdir()):
            with contextlib.suppress(FileNotFoundError):
                size = sum(part.stat().st_size for part in (entry, *entry.rglob("*")))
                entries.append((time.time() - entry.stat().st_mtime, size, entry))
        held = 0
        for age, size, entry in sorted(entries):
            held += size
            if age > 60 * self.keep_minutes or held > MAX_BYTES:
                _delete(entry)
        for other in self.root.parent.glob(f"{PREFIX}*"):
            with contextlib.suppress(FileNotFoundError):
                if time.time() - other.stat().st_mtime > ABANDONED_SECONDS:
                    _delete(other)

    @contextlib.contextmanager
    def swept(self, afterwards: Callable[[], None]) -> Iterator[None]:
        """Sweep in the background for the length of the block."""
        stopped = threading.Event()

        def keep_sweeping() -> None:
            while not stopped.wait(min(SWEEP_SECONDS, 60 * self.keep_minutes)):
                self.sweep()
                afterwards()

        sweeper = threading.Thread(target=keep_sweeping, daemon=True)
        sweeper.start()
        try:
            yield
        finally:
            stopped.set()
            sweeper.join()


@contextlib.contextmanager
def temporary_storage(keep_minutes: float) -> Iterator[Storage]:
    """Gradio's own folder is shared by every app on the machine, so it is pointed at ours for the block."""
    before = os.environ.get("GRADIO_TEMP_DIR")
    if before:
        Path(before).mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory(prefix=PREFIX, dir=before or None, ignore_cleanup_errors=True) as root:
        storage = Storage(Path(root).resolve(), keep_minutes)
        os.environ["GRADIO_TEMP_DIR"] = str(storage.served)
        try:
            yield storage
        finally:
            os.environ["GRADIO_TEMP_DIR"] = before or ""


def _delete(entry: Path) -> None:
    shutil.rmtree(entry, ignore_errors=True)
    with contextlib.suppress(OSError):
        entry.unlink()

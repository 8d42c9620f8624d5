"""All that the tabs share on the server."""

import logging
import threading
from collections.abc import Callable
from pathlib import Path

from camo_space.errors import CamoSpaceError
from camo_space.options import TASKS
from camo_space.ui.examples import generated_examples, load_examples
from camo_space.ui.models import BUNDLED_DATABASES, DatabaseSource, Job, Models
from camo_space.ui.photos import OpenPhoto, OpenUploads
from camo_space.ui.settings import Settings
from camo_space.ui.shelf import Shelf
from camo_space.ui.storage import Storage

STOP_SECONDS = 5

logger = logging.getLogger(__name__)


class Backend:
    def __init__(self, settings: Settings, storage: Storage) -> None:
        self.settings, self.storage = settings, storage
        self.models, self.shelf, self.uploads = Models(settings), Shelf(storage), OpenUploads()
        self.databases = BUNDLED_DATABASES | {source: Path(source).name for source in settings.databases}
        """The titles of the databases that everyone is offered."""
        self.examples: dict[str, OpenPhoto] = {}
        """By digest."""
        self.problems: list[str] = []
        """What went wrong at the start, for the page to say."""
        self.warm, self.ready, self.stopped = threading.Event(), threading.Event(), threading.Event()
        """The models are loaded; the examples are answered too; the page is closing."""
        self._threads: list[threading.Thread] = []

    def photo(self, name: str) -> OpenPhoto:
        """What a browser calls its photo: an example's digest, or an upload's path."""
        return self.examples.get(name) or self.uploads.open(self.storage.uploaded(name))

    def database(self, key: str) -> DatabaseSource:
        return key if key in self.databases else self.shelf.folder(key)

    def database_title(self, key: str) -> str:
        return self.databases.get(key) or self.shelf.label(key).title

    def database_choices(self, *visitors_keys: str | None) -> list[tuple[str, str]]:
        """Titles and keys: those for everyone, and those of the visitor's that are still here."""
        keys = [*self.databases, *(key for key in visitors_keys if key and self.shelf.holds(key))]
        return [(self.database_title(key), key) for key in keys]

    def offer(self, examples: list[OpenPhoto]) -> None:
        self.examples = {example.photo.digest: example for example in examples}

    def in_background(self, work: Callable[[], None]) -> None:
        self._threads.append(threading.Thread(target=work, daemon=True))
        self._threads[-1].start()

    def stop(self) -> None:
        """A model that is still running when Python exits aborts the process, so it gets a moment to finish."""
        self.stopped.set()
        for thread in self._threads:
            thread.join(STOP_SECONDS)

    def warm_up(self) -> None:
        """Runs in the background while the page is already served."""
        try:
            self.offer(load_examples(self.settings.examples))
        except CamoSpaceError as error:
            self._report(error, "The examples could not be loaded, so these are generated scenes.")
            self.offer(generated_examples())
        for task in TASKS:
            if self._stops():
                return
            try:
                with self.models.turn:
                    self.models.pipeline_of(Job(task)).warm_up()
            except Exception as error:  # One model's failure must leave the other tabs working.
                self._report(error, f"The {task} models could not be loaded. The server's log says why.")
        self.warm.set()
        try:
            self.answer_examples()
            if self.models.gpu:
                self.models.convert_accurate()
        finally:
            self.ready.set()

    def answer_examples(self) -> None:
        """Ahead of any visitor."""
        for example in () if self.problems else self.examples.values():
            if self._stops():
                return
            example.answer(self.models, Job("ovcos", adjustable=True))

    def _stops(self) -> bool:
        """Pauses, so that a waiting visitor takes the turn."""
        return self.stopped.wait(0.05)

    def _report(self, error: Exception, message: str) -> None:
        if self.stopped.is_set():
            return
        logger.error("%s", error, exc_info=not isinstance(error, CamoSpaceError))
        self.problems.append(message)

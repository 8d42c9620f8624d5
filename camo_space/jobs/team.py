"""The processes that torchrun or `accelerate launch` starts for one job. Alone, a process is a team of one."""

import atexit
import os
from collections.abc import Callable
from dataclasses import dataclass
from datetime import timedelta
from typing import Any, TypeVar, cast

from camo_space.errors import CamoSpaceError

Value = TypeVar("Value")

# A quick machine waits for a slow one, and torch's default gives up after 30 minutes.
PATIENCE = timedelta(days=7)


@dataclass(frozen=True)
class Team:
    rank: int = 0
    size: int = 1

    @property
    def leads(self) -> bool:
        return self.rank == 0

    def from_leader(self, step: Callable[[], Value]) -> Value:
        """Run `step` in the first process alone, and give all its answer."""
        return cast(Value, self.gather(lambda: step() if self.leads else None)[0])

    def gather(self, step: Callable[[], Value]) -> list[Value]:
        """Run `step` in every process and wait for all. If one is refused, all stop with its message."""
        if self.size == 1:
            return [step()]
        from accelerate.utils import gather_object

        try:
            outcome: Any = step()
        except (CamoSpaceError, OSError) as error:
            outcome = CamoSpaceError(f"Process {self.rank}: {error}")
        try:
            outcomes = gather_object([outcome])
        except RuntimeError as error:
            raise CamoSpaceError("Another process of this job has stopped. Run the job again to resume it.") from error
        for outcome in outcomes:
            if isinstance(outcome, CamoSpaceError):
                raise outcome
        return outcomes


def _is_launched() -> bool:
    return int(os.environ.get("WORLD_SIZE", "1")) > 1


def own_device() -> str | None:
    """This process's GPU under a launcher, where the default would put every process on the first."""
    if not _is_launched():
        return None
    import torch

    count = torch.cuda.device_count()
    return f"cuda:{int(os.environ.get('LOCAL_RANK', '0')) % count}" if count else None


def join_team() -> Team:
    if not _is_launched():
        return Team()
    from accelerate import PartialState

    # Only lists of names pass between the processes, so they meet on the CPU whatever runs the model.
    state = PartialState(cpu=True, timeout=PATIENCE)
    atexit.register(state.destroy_process_group)
    return Team(state.process_index, state.num_processes)

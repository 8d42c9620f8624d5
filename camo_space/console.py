"""The groups of options that the commands and the training scripts share."""

import dataclasses
import functools
import inspect
from collections.abc import Callable
from typing import TYPE_CHECKING, Annotated, Any

import typer

from camo_space.data.options import DataOptions
from camo_space.options import OPTION_SPECS, PRESETS, TASKS, OptionSpec
from camo_space.progress import tell

if TYPE_CHECKING:
    from camo_space.evaluation import PairSet

Command = Callable[..., None]
Values = dict[str, Any]

Data = Annotated[
    list[str],
    typer.Argument(
        help="Folders of photos and masks, COCO, LabelMe, YOLO or VOC annotations, or Hub datasets.", show_default=False
    ),
]
Device = Annotated[str | None, typer.Option(help="cpu, cuda, cuda:1 or mps. Default: the best one present.")]


def _parameter(name: str, kind: Any, help: str, *flags: str, default: Any = None) -> inspect.Parameter:
    annotation = Annotated[kind, typer.Option(*flags, help=help, show_default=False)]
    return inspect.Parameter(name, inspect.Parameter.KEYWORD_ONLY, default=default, annotation=annotation)


def _call_parameter(name: str, spec: OptionSpec) -> inspect.Parameter:
    choices = f" One of: {', '.join(spec.choices)}." if spec.choices else ""
    kind = str if spec.kind is object else spec.kind
    return _parameter(name, kind | None, f"{spec.help}{choices} For {', '.join(spec.tasks)}.")


def _data_parameter(option: dataclasses.Field[Any]) -> inspect.Parameter:
    flag = f"--{option.name.replace('_', '-')}"
    return _parameter(option.name, option.type, option.metadata["help"], flag, default=option.default)


_ARTIFACT = "a bundled name, a folder, or owner/repo[@revision] on the Hub."
PIPELINE_OPTIONS = [
    _parameter("task", str | None, f"One of: {', '.join(TASKS)}. Default: cos, or rag-seg with --database."),
    _parameter("preset", str | None, f"One of: {', '.join(PRESETS)}. Default: fast."),
    _parameter("database", str | None, f"RAG-SEG's database: {_ARTIFACT}"),
    _parameter("model", str | None, f"The adapted SAM: {_ARTIFACT}"),
    _parameter("prompts", str | None, f"CLIP's prompts: {_ARTIFACT}"),
    inspect.Parameter("device", inspect.Parameter.KEYWORD_ONLY, default=None, annotation=Device),
]
# Clicks belong to one photo, so no command that takes many offers them.
CALL_OPTIONS = [_call_parameter(name, spec) for name, spec in OPTION_SPECS.items() if name != "points"]
DATA_OPTIONS = [_data_parameter(option) for option in dataclasses.fields(DataOptions)]


def with_options(**groups: list[inspect.Parameter]) -> Callable[[Command], Command]:
    """Offer each group's options, and pass those that were given as one dict, in the parameter of the group's name."""

    def decorate(function: Command) -> Command:
        @functools.wraps(function)
        def run(**values: Any) -> None:
            for name, group in groups.items():
                given = {option: values.pop(option.name) for option in group}
                values[name] = {option.name: value for option, value in given.items() if value != option.default}
            function(**values)

        own = [parameter for name, parameter in inspect.signature(function).parameters.items() if name not in groups]
        parameters = own + [option for group in groups.values() for option in group]
        run.__signature__ = inspect.Signature(parameters)  # type: ignore[attr-defined]
        run.__annotations__ = {parameter.name: parameter.annotation for parameter in parameters}
        return run

    return decorate


def read_pairs(data: list[str], data_options: Values, *, preferred_split: str = "train") -> "PairSet":
    """Load the pairs, and print what the user should know about them."""
    from camo_space.evaluation import load_pairs

    pairs = load_pairs(*data, preferred_split=preferred_split, **data_options)
    for note in pairs.notes:
        tell(note)
    return pairs

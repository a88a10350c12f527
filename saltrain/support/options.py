"""Settings from the command line or from dicts, checked against a dataclass's types."""

import argparse
import json
import re
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from difflib import get_close_matches
from typing import Any, TypeVar, get_args

from jsonargparse import ArgumentParser, Namespace

from saltrain.support.errors import InputError

T = TypeVar("T")

USUAL_ELSEWHERE = {"--dataset": "--data.name", "--epochs": "--trainer.max_epochs", "--output": "--out"}


def new_parser(prog: str = "saltrain", description: str = "") -> ArgumentParser:
    return ArgumentParser(prog=prog, description=description, exit_on_error=False, allow_abbrev=False)


def _nearest(typed: str, options: list[str]) -> list[str]:
    """One option at most: as other tools call it, with its group left out (--sigma), or misspelled."""
    usual = USUAL_ELSEWHERE.get(typed, "")
    if usual.partition(".")[0] in options or usual in options:
        return [usual]
    return [option for option in options if option.endswith(f".{typed[2:]}")][:1] or get_close_matches(
        typed, options, 1
    )


@contextmanager
def explained(parser: ArgumentParser) -> Iterator[None]:
    """Turn the parser's errors into one line, with the nearest option for a mistyped one."""
    try:
        yield
    except argparse.ArgumentError as error:
        lines = [line.strip() for line in str(error).splitlines() if not line.strip().startswith("Source:")]
        message = re.sub(r'Parser key "(.+?)":', r"--\1:", " ".join(lines)).rstrip(".")
        message = message.replace("required: out", "required: --out")
        if "--data: Unable to load config" in message:
            message = "--data is a group of options. Did you mean --data.name?"
        elif size := re.search(r"list\[.*?\b(\d+)x(\d+)", message):
            message = f"{message.partition(':')[0]} takes its numbers apart, as in {size[1]} {size[2]}"
        elif typed := re.match(r"unrecognized arguments: (--[\w.-]+)", message):
            options = [option for action in parser._actions for option in action.option_strings]
            message += "".join(f". Did you mean {option}?" for option in _nearest(typed[1], options))
        raise InputError(f"{message}{'' if message.endswith('?') else '.'} See `{parser.prog} --help`.") from None


def parse_arguments(
    parser: ArgumentParser, argv: Sequence[str], start: Namespace | None = None, more_lists: Sequence[str] = ()
) -> Namespace:
    """Parse a command line, on which a list may be written `--metrics cc nss` as well as `--metrics [cc,nss]`.

    An option that is false by default may stand alone for true.
    """
    lists = set(more_lists) | {
        option
        for action in parser._actions
        if any(option.endswith("+") for option in action.option_strings)  # how jsonargparse marks a list
        for option in action.option_strings
    }
    flags = {option for action in parser._actions if action.default is False for option in action.option_strings}
    joined: list[str] = []
    pending = [part for word in argv for part in (word.split("=", 1) if word.split("=")[0] in lists else [word])]
    while pending:
        joined.append(word := pending.pop(0))
        if word in flags and (not pending or pending[0].startswith("--")):
            joined.append("true")
        if word in lists and pending and not pending[0].startswith(("[", "--")) and pending[0] != "null":
            items = []
            while pending and not pending[0].startswith("--"):
                item = pending.pop(0)
                items.append(item if re.fullmatch(r"-?[\d.]+|\{.*\}", item) else json.dumps(item))
            joined.append(f"[{', '.join(items)}]")
    with explained(parser):
        return parser.parse_args(joined, namespace=start)


def instantiate(parser: ArgumentParser, values: Namespace) -> dict[str, Any]:
    """The parsed values, with each group of options made into its dataclass."""
    for action in parser._actions:  # jsonargparse lets null through for any type
        optional = type(None) in get_args(getattr(action, "_typehint", None))
        if action.default is not None and not optional and values.get(action.dest, "") is None:
            raise InputError(f"--{action.dest} needs a value, and cannot be null or left blank. An empty list is [].")
    try:
        return dict(vars(parser.instantiate(values)))
    except ValueError as error:
        raise error.__cause__ if isinstance(error.__cause__, InputError) else error from None


def from_settings(kind: type[T], settings: Mapping[str, Any], prog: str) -> T:
    parser = new_parser(prog)
    parser.add_class_arguments(kind)
    with explained(parser):
        values = parser.parse_object(json.loads(json.dumps(settings, default=str)))
    return kind(**instantiate(parser, values))

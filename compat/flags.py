"""The command's flags as plain data, and what has been broken since."""

import argparse
from contextlib import suppress
from unittest import mock

from cvxprop import cli


def describe():
    """For each command, such as "cvxprop label", its flags and positional arguments."""
    stop = {"autospec": True, "side_effect": SystemExit}
    with (
        mock.patch.object(argparse.ArgumentParser, "parse_known_args", **stop) as parse,
        suppress(SystemExit),
    ):
        cli.main([])
    return dict(_commands("cvxprop", parse.call_args.args[0]))


def _commands(command, parser):
    flags, position = {}, 0
    for action in parser._actions:
        if isinstance(action, argparse._SubParsersAction):
            for name, child in action.choices.items():
                yield from _commands(f"{command} {name}", child)
            continue
        position += not action.option_strings
        for name in action.option_strings or [f"argument {position}"]:
            flags[name] = {
                "required": action.required,
                "choices": action.choices and set(action.choices),
                "accepts": {text for text in ("3", "0.5", "word") if _converts(action, text)},
                "default": action.default,
                "takes a value": action.nargs != 0,
                "repeats": isinstance(action, argparse._AppendAction),
            }
    yield command, flags


def _converts(action, text):
    try:
        (action.type or str)(text)
    except (ValueError, argparse.ArgumentTypeError):
        return False
    return True


def breaks(described):
    """A line for each command line that `described` allowed, and that now fails or differs."""
    today = describe()
    for command, flags in described.items():
        if command not in today:
            yield f"{command} is gone"
            continue
        for flag, new in today[command].items():
            if new["required"] and not flags.get(flag, {}).get("required"):
                yield f"{command} now requires {flag}"
        for flag, old in flags.items():
            if flag in today[command]:
                changes = _flag_breaks(old, today[command][flag])
                yield from (f"{command} {flag}: {change}" for change in changes)
            else:
                yield f"{command} {flag} is gone"


def _flag_breaks(old, new):
    if new["choices"] and not (old["choices"] and old["choices"] <= new["choices"]):
        yield f"the choices were {old['choices']}, and are {new['choices']}"
    if not old["choices"] and (refused := old["accepts"] - new["accepts"]):
        yield f"it refuses {refused}"
    if old["repeats"] and not new["repeats"]:
        yield "it can no longer be repeated"
    for fact in ("default", "takes a value"):
        if old[fact] != new[fact]:
            yield f"'{fact}' was {old[fact]!r}, and is {new[fact]!r}"

"""Gives every flag a place in the environment and in the config file.

A flag wins over `RINGFENCE_<FLAG>`, which wins over the command's own table in the file, which
wins over the file's top level.
"""

import argparse
import difflib
import importlib
import re
import tomllib
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any, NoReturn

import msgspec
import msgspec.inspect

from ringfence_schemas.errors import InputError

TABLES = ("models", "plans")  # parts of the file that no flag spells; found in `args.tables`
_KINDS = {"float": "a plain number", "int": "a whole number", "str": "text", "array": "a list"}


class Parser(argparse.ArgumentParser):
    def __init__(self, **options: Any) -> None:
        super().__init__(**{"allow_abbrev": False, **options})

    def error(self, message: str) -> NoReturn:
        raise InputError(f"{message} (see `{self.prog} --help`)")


def add_settings(parser: argparse.ArgumentParser, kind: type[msgspec.Struct], title: str) -> None:
    """Add a flag for each field. A list or tuple field makes a flag that can be repeated."""
    group = parser.add_argument_group(title)
    struct = msgspec.inspect.type_info(kind)
    assert isinstance(struct, msgspec.inspect.StructType)
    for field in struct.fields:
        inner, text = field.type, ""
        if isinstance(field.type, msgspec.inspect.Metadata):
            inner, text = (
                field.type.type,
                (field.type.extra_json_schema or {}).get("description", ""),
            )
        flag = "--" + field.name.replace("_", "-")
        if isinstance(inner, msgspec.inspect.BoolType):
            group.add_argument(flag, action=argparse.BooleanOptionalAction, help=text)
        elif isinstance(inner, msgspec.inspect.CollectionType):
            group.add_argument(flag, action="append", metavar="VALUE", help=text)
        else:
            shown = field.default not in (msgspec.NODEFAULT, None, "")
            text += f" (default: {field.default})" if shown else ""
            choices = inner.values if isinstance(inner, msgspec.inspect.LiteralType) else None
            group.add_argument(flag, metavar="VALUE", choices=choices, help=text.replace("%", "%%"))


def read_settings[Settings: msgspec.Struct](
    args: argparse.Namespace, kind: type[Settings], overrides: Mapping[str, Any] | None = None
) -> Settings:
    """Validate what the flags of `add_settings` collected."""
    given = {**vars(args), **(overrides or {})}
    values = {name: given[name] for name in kind.__struct_fields__ if given.get(name) is not None}
    try:
        return msgspec.convert(values, kind, strict=False)
    except msgspec.ValidationError as error:
        problem, _, name = str(error).partition(" - at `$.")
        if not (name := re.split(r"[`\[]", name)[0]):
            raise InputError(problem) from None
        wanted = re.sub(r"`(.+?)`", lambda kind: _KINDS.get(kind[1].split()[0], kind[1]), problem)
        wanted = wanted.partition(", got")[0].replace("Expected", "expected")
        raise InputError(f"--{name.replace('_', '-')}: {wanted}") from None


def parse(
    parser: argparse.ArgumentParser,
    command: str,
    argv: Sequence[str],
    environment: Mapping[str, str],
    commands: Mapping[str, tuple[str, str]],
) -> argparse.Namespace:
    for leaf in _leaves(parser):
        leaf.add_argument("--config", metavar="FILE", help="TOML file that may hold any flag")
    finder = Parser(add_help=False, prog=parser.prog)
    finder.add_argument("--config", default=environment.get("RINGFENCE_CONFIG"))
    path = finder.parse_known_args(argv)[0].config
    file = _read(path) if path else {}
    flags = list(_flags(parser))
    own = _underscored(file.get(command, {}))
    shared = {k: v for k, v in _underscored(file).items() if not isinstance(v, dict)}
    if path:
        _check_names(path, file, own, shared, {flag.dest for flag in flags}, commands)

    fallbacks: dict[str, Any] = {}
    for flag in flags:
        variable = f"RINGFENCE_{flag.dest.upper()}"
        value = environment.get(variable, own.get(flag.dest, shared.get(flag.dest)))
        if value is not None:
            source = variable if variable in environment else f"{path}: {flag.dest}"
            fallbacks[flag.dest] = _as_flag_value(flag, value, source)
            flag.required, flag.default = False, None
    args = parser.parse_args(argv)
    for name, value in fallbacks.items():
        if getattr(args, name, None) is None:
            setattr(args, name, value)
    args.tables = {name: file.get(name, {}) for name in TABLES}
    return args


def _read(path: str) -> dict[str, Any]:
    try:
        file = tomllib.loads(Path(path).read_text(encoding="utf-8-sig"))
    except (tomllib.TOMLDecodeError, UnicodeDecodeError) as error:
        raise InputError(f"{path} is not valid TOML: {error}") from None
    return file


def _underscored(table: Any) -> dict[str, Any]:
    return {k.replace("-", "_"): v for k, v in table.items()} if isinstance(table, dict) else {}


def _leaves(parser: argparse.ArgumentParser) -> Iterator[argparse.ArgumentParser]:
    nested = [a for a in parser._actions if isinstance(a, argparse._SubParsersAction)]
    if not nested:
        yield parser
    for action in nested:
        for child in action.choices.values():
            yield from _leaves(child)


def _flags(parser: argparse.ArgumentParser) -> Iterator[argparse.Action]:
    for leaf in _leaves(parser):
        for action in leaf._actions:
            if action.option_strings and action.dest not in ("help", "config"):
                yield action


def _check_names(
    path: str,
    file: Mapping[str, Any],
    own: Mapping[str, Any],
    shared: Mapping[str, Any],
    known: set[str],
    commands: Mapping[str, tuple[str, str]],
) -> None:
    """A misspelt setting must not silently leave its default in force."""
    tables = {name for name, value in file.items() if isinstance(value, dict)}
    unknown = (tables - {*commands, *TABLES}) | (own.keys() - known)
    foreign = shared.keys() - known
    for name, (module, _) in commands.items():
        if foreign:  # other commands load only when the file holds a flag that this one lacks
            other = Parser()
            other.set_defaults(command=name)
            importlib.import_module(f"ringfence_services.cli.{module}").add_arguments(other)
            foreign -= {flag.dest for flag in _flags(other)}
    for name in sorted(unknown | foreign):
        close = difflib.get_close_matches(name, [*known, *commands, *TABLES], 1)
        hint = f"; did you mean {close[0]}?" if close else ""
        raise InputError(f"{path}: unknown setting {name}{hint}")


def _as_flag_value(flag: argparse.Action, value: Any, source: str) -> Any:
    convert = flag.type if callable(flag.type) else str
    try:
        if flag.nargs == 0:
            return msgspec.convert(value, bool, strict=False)
        repeats = isinstance(flag, argparse._AppendAction) or flag.nargs in ("*", "+")
        if isinstance(value, list | dict) and not (repeats and isinstance(value, list)):
            raise ValueError("expected a single value")
        items = value.split(",") if repeats and isinstance(value, str) else value
        values = [convert(str(item)) for item in (items if isinstance(items, list) else [items])]
    except (ValueError, msgspec.ValidationError, argparse.ArgumentTypeError) as error:
        raise InputError(f"{source}: {error}") from None
    if flag.choices and not set(values) <= set(flag.choices):
        raise InputError(f"{source}: expected one of {', '.join(map(str, flag.choices))}")
    return values if repeats else values[0]

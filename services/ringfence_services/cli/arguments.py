"""Flags and checks that several commands share."""

import argparse
from pathlib import Path

from ringfence_schemas.errors import InputError

COLUMNS = ("ts", "account", "input", "ip", "user_agent", "org")


def add_encoder(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "--encoder", default="", metavar="NAME", help="public torch model that embeds the inputs"
    )


def check_output(output: str, *inputs: str | None) -> Path:
    """Fail before the work, not after it."""
    path = Path(output)
    if path.is_dir() or not path.parent.is_dir():
        raise InputError(f"cannot write {output}: name a file in a folder that exists")
    if path.exists() and any(
        name and Path(name).exists() and path.samefile(name) for name in inputs
    ):
        raise InputError(f"{output} is an input, and would be overwritten")
    return path


def add_log_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "--column",
        action="append",
        type=_renaming,
        metavar="ROLE=NAME",
        help=f"the log's own name for one of {', '.join(COLUMNS)}",
    )
    parser.add_argument("--date-order", choices=("dmy", "mdy"), help="how to read 01/02/2027")


def _renaming(text: str) -> tuple[str, str]:
    role, _, name = text.partition("=")
    if role not in COLUMNS or not name:
        raise argparse.ArgumentTypeError(f"expected ROLE=NAME, with one of {', '.join(COLUMNS)}")
    return role, name

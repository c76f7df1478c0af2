"""`ringfence sql`: one read-only query on the history."""

import argparse
import sys

from ringfence_schemas.errors import InputError
from ringfence_services.cli.output import print_csv, print_json, print_table
from ringfence_services.cli.source import add_source_arguments, open_source


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("query", help="ClickHouse SQL, or - to read it from stdin")
    parser.add_argument(
        "--param",
        action="append",
        metavar="NAME=VALUE",
        help="the value of {NAME:Type} in the query; may be repeated",
    )
    style = parser.add_mutually_exclusive_group()
    style.add_argument("--json", action="store_true", help="print a list of objects")
    style.add_argument("--csv", action="store_true", help="print CSV that is safe in a spreadsheet")
    add_source_arguments(parser)


def run(args: argparse.Namespace) -> None:
    params = {}
    for given in args.param or ():
        name, equals, value = given.partition("=")
        if not equals:
            raise InputError(f"--param: expected NAME=VALUE, not {given!r}")
        params[name] = value
    try:
        sql = sys.stdin.buffer.read().decode("utf-8-sig") if args.query == "-" else args.query
    except UnicodeDecodeError:
        raise InputError("the query on stdin is not UTF-8") from None
    with open_source(args) as query:
        result = query(sql, params)
    if args.csv:
        print_csv(*result)
    elif args.json:
        print_json(result.dicts())
    else:
        print_table(*result)

"""`ringfence explain`: why an account, a coalition or a request was treated as it was."""

import argparse
import time
from typing import get_args

import msgspec

from ringfence_schemas.decisions import iso
from ringfence_services.cli.options import add_settings, read_settings
from ringfence_services.cli.output import print_json, printable
from ringfence_services.cli.source import add_source_arguments, open_source
from ringfence_services.history.explanation import Explainer, Kind
from ringfence_services.history.sentences import sentences
from ringfence_services.history.window import END_OF_TIME, WindowSettings


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("subject", metavar="ID", help="an account, a coalition or a request id")
    parser.add_argument("--kind", choices=get_args(Kind), help="which, if two share the name")
    parser.add_argument("--json", action="store_true", help="print the facts as JSON")
    add_settings(parser, WindowSettings, "time (default: the whole history)")
    add_source_arguments(parser)


def run(args: argparse.Namespace) -> None:
    window = read_settings(args, WindowSettings).window(time.time())
    with open_source(args) as query:
        explanation = Explainer(query).explain(args.subject, window, args.kind)
    lines = sentences(explanation)
    if args.json:
        bounds = explanation.window._asdict().items()
        spelt = {name: iso(ts) if 0 < ts < END_OF_TIME else None for name, ts in bounds}
        print_json(msgspec.to_builtins(explanation) | {"window": spelt, "text": "\n".join(lines)})
    else:
        print("\n".join(map(printable, lines)))

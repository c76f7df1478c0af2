"""`ringfence audit`: attack your own endpoint."""

import argparse
import importlib

# Each is `ringfence_services.audit.NAME.command`, with `add_arguments(parser)` and `run(args)`.
AUDITS = {
    "extraction": "copy the model through its endpoint, and score the copy",
    "membership": "tell the model's training records from others",
}


def add_arguments(parser: argparse.ArgumentParser) -> None:
    audits = parser.add_subparsers(metavar="AUDIT", required=True)
    for name, summary in AUDITS.items():
        command = importlib.import_module(f"ringfence_services.audit.{name}.command")
        child = audits.add_parser(name, help=summary, description=summary)
        child.set_defaults(run_audit=command.run)
        command.add_arguments(child)


def run(args: argparse.Namespace) -> None:
    args.run_audit(args)

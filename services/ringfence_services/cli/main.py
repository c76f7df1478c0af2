"""The `ringfence` command. A subcommand's module loads only when it is called."""

import argparse
import importlib
import io
import os
import sys
from collections.abc import Sequence

from ringfence_schemas.errors import InputError
from ringfence_services.cli.options import Parser, parse

# Each module has `add_arguments(parser)` and `run(args)`.
COMMANDS = {
    "demo": ("demo", "watch a ring get caught in front of a real model"),
    "fit": ("fit", "learn a profile from reference inputs"),
    "scan": ("scan", "find coalitions in a query log"),
    "serve": ("serve", "run the sidecar in front of a model server"),
    "worker": ("worker", "run the stream agents and the history writer"),
    "publish": ("publish", "send a query log, or KServe's logger events, to Kafka"),
    "certify": ("certify", "fit a private last layer"),
    "audit": ("audit", "attack your own endpoint"),
    "explain": ("explain", "say why an account, coalition or request was treated as it was"),
    "alerts": ("alerts", "print alerts"),
    "sql": ("sql", "query the history"),
    "shadow-report": ("shadow_report", "show what enforcement would have done"),
    "link": ("operate", "put accounts under one budget"),
    "unlink": ("operate", "take accounts out of their coalition for good"),
    "exempt": ("operate", "free accounts from their budgets"),
    "grant": ("operate", "add to accounts' plans for this period"),
    "erase": ("operate", "remove accounts' data"),
}


class _Version(argparse.Action):
    """Looks the version up only when asked, since that takes as long as the rest of `--help`."""

    def __call__(self, parser: argparse.ArgumentParser, *_: object, **__: object) -> None:
        from importlib.metadata import version

        print(f"ringfence {version('ringfence')}")
        parser.exit()


def _overview() -> Parser:
    parser = Parser(
        prog="ringfence",
        description="Stops accounts that work together from copying a model through its API.",
    )
    parser.add_argument("--version", action=_Version, nargs=0, help="show the version and exit")
    commands = parser.add_subparsers(dest="command", metavar="COMMAND", required=True)
    for name, (_, summary) in COMMANDS.items():
        commands.add_parser(name, help=summary)
    return parser


def _dispatch(argv: Sequence[str]) -> int:
    name = argv[0] if argv and argv[0] in COMMANDS else _overview().parse_args(argv).command
    module_name, summary = COMMANDS[name]
    module = importlib.import_module(f"ringfence_services.cli.{module_name}")
    parser = Parser(prog=f"ringfence {name}", description=summary)
    parser.set_defaults(command=name)
    module.add_arguments(parser)
    args: argparse.Namespace = parse(parser, name, argv[1:], os.environ, COMMANDS)
    return module.run(args) or 0


def _fail(cause: object) -> int:
    print(f"ringfence: {cause}", file=sys.stderr)
    return 2


def main(argv: Sequence[str] | None = None) -> int:
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")  # account ids may be any text
    try:
        return _dispatch(sys.argv[1:] if argv is None else argv)
    except BrokenPipeError:
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        return 0
    except InputError as error:
        return _fail(error)
    except UnicodeError as error:  # as for a host with two dots in a row
        return _fail(f"a name or an address is not valid: {error}")
    except OSError as error:
        return _fail(f"{error.filename}: {error.strerror}" if error.filename else error)
    except KeyboardInterrupt:
        return 130

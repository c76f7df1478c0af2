"""`link`, `unlink`, `exempt`, `grant` and `erase`: an operator's commands to a running sidecar."""

import argparse
import getpass
import sys
from contextlib import suppress

from ringfence_schemas.errors import InputError
from ringfence_services.cli.admin_client import add_admin_arguments, post
from ringfence_services.cli.output import print_json, printable

_DONE = {
    "link": "Linked",
    "unlink": "Unlinked",
    "exempt": "Exempted",
    "unexempt": "Ended the exemption of",
    "grant": "Raised the plan of",
    "erase": "Erased",
}
_SEEN = """SELECT DISTINCT account FROM raw_requests
    WHERE account IN (SELECT arrayJoin({names:Array(String)}))"""


def add_arguments(parser: argparse.ArgumentParser) -> None:
    command = parser.get_default("command")
    parser.add_argument("accounts", nargs="+", metavar="ACCOUNT")
    if command == "exempt":
        parser.add_argument("--undo", action="store_true", help="hold them to budgets again")
    if command == "grant":
        parser.add_argument(
            "--amount", type=float, required=True, metavar="N", help="equivalent queries for each"
        )
        parser.add_argument("--model", metavar="NAME", help="one model only (default: every one)")
    parser.add_argument("--reason", default="", metavar="TEXT", help="kept in the history")
    parser.add_argument("--operator", metavar="NAME", help="who acts (default: your login name)")
    parser.add_argument("--json", action="store_true", help="print the sidecar's answer")
    add_admin_arguments(parser)


def _login() -> str:
    with suppress(KeyError, OSError):  # a container's user may have no name
        return getpass.getuser()
    return ""


def _unseen(args: argparse.Namespace, accounts: list[str]) -> list[str]:
    with suppress(InputError):  # an action must not need the history
        rows = post(args, "/api/sql", {"query": _SEEN, "params": {"names": accounts}})["rows"]
        return sorted(set(accounts).difference(name for (name,) in rows))
    return []


def run(args: argparse.Namespace) -> None:
    action = "unexempt" if args.command == "exempt" and args.undo else args.command
    accounts = list(dict.fromkeys(args.accounts))
    if not all(accounts):
        raise InputError("an account's name is empty")
    command = {"action": action, "accounts": accounts, "reason": args.reason}
    if action == "grant":
        if not 0 < args.amount <= 1e15:
            raise InputError("--amount: expected a number above 0, and at most 1e15")
        command |= {"amount": args.amount, "model": args.model or ""}
    unseen = _unseen(args, accounts)  # before an erasure makes them so
    answer = post(args, "/api/commands", command | {"operator": args.operator or _login()})
    if unseen:
        names = printable(", ".join(unseen))
        print(f"the history has no request from {names}; check the spelling", file=sys.stderr)
    if args.json:
        print_json(answer)
    elif answer["in_force"]:
        print(printable(f"{_DONE[action]} {', '.join(accounts)}."))
    else:
        print(f"Recorded as {answer['id']}. It takes effect when the sidecar reaches the ledger.")

"""`ringfence shadow-report`: what enforcement would have done, and budgets that would fit."""

import argparse
import time

import msgspec

from ringfence_schemas.errors import InputError
from ringfence_schemas.policy import Policy
from ringfence_services.cli.options import add_settings, read_settings
from ringfence_services.cli.output import print_json, print_table, printable
from ringfence_services.cli.source import add_source_arguments, open_source
from ringfence_services.history.sentences import counted, moment
from ringfence_services.history.shadow import COVERED_SHARE, Affected, ModelReport, shadow_report
from ringfence_services.history.window import WindowSettings


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "--top", type=int, default=20, metavar="N", help="accounts to list (default: 20)"
    )
    parser.add_argument(
        "--period-days", metavar="DAYS", help="the period to size budgets for (default: 30)"
    )
    parser.add_argument("--json", action="store_true", help="print the report as JSON")
    add_settings(parser, WindowSettings, "time (default: the whole history)")
    add_source_arguments(parser)


def _print(report: ModelReport, policy: Policy) -> None:
    print(printable(f"{report.model}: {moment(report.first)} to {moment(report.last)}"))
    print(f"{counted(report.requests, 'request')} from {counted(report.accounts, 'account')}.")
    print(
        f"Would have been refused: {counted(report.refusals, 'request')} "
        f"from {counted(report.refused_accounts, 'account')}."
    )
    if report.failures:
        print(f"Left out, because the model server failed: {counted(report.failures, 'request')}.")
    if report.compared_rows:
        print(
            f"Labels that noise would have flipped: {report.flipped_rows:,} of "
            f"{report.compared_rows:,} ({report.flipped_rows / report.compared_rows:.2%})."
        )
    if unread := report.answered_rows - report.compared_rows:
        print(f"Flips are unknown for {counted(unread, 'row')} without every declared --output.")
    print()
    if report.affected:
        rows = [msgspec.structs.astuple(account) for account in report.affected]
        print_table(Affected.__struct_fields__, [(*row[:-1], ", ".join(row[-1])) for row in rows])
        print()
    suggested = report.suggested
    if suggested is None:
        print("No default-plan caller outside a coalition was seen, so no sizes are suggested.\n")
        return
    print(
        f"Suggested: --plan {suggested.plan:.0f} --service-pool {suggested.service_pool:g} "
        f"--off-support-pool {suggested.off_support_pool:g}"
    )
    basis = f"projected to {policy.period_days:g} days"
    if suggested.projection == 1:
        basis = "as seen; shadow for a day or more to size a whole period"
    callers = counted(suggested.callers, "default-plan caller")
    print(f"This fits {COVERED_SHARE:.0%} of the {callers} in no coalition, {basis}.\n")


def run(args: argparse.Namespace) -> None:
    if args.top < 0:
        raise InputError("--top: expected 0 or more")
    window = read_settings(args, WindowSettings).window(time.time())
    policy = read_settings(args, Policy)
    with open_source(args) as query:
        reports = shadow_report(query, window, policy, args.top)
    if args.json:
        print_json({"period_days": policy.period_days, "models": reports})
    else:
        for report in reports:
            _print(report, policy)

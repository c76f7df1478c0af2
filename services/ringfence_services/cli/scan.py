"""`ringfence scan`: find coalitions in a query log."""

import argparse
import json
import sys
from pathlib import Path

import msgspec

from ringfence_schemas.policy import Policy
from ringfence_services.cli.arguments import add_encoder, add_log_arguments, check_output
from ringfence_services.cli.options import read_settings


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("log", metavar="LOG", help="Parquet, JSON Lines or CSV, compressed or not")
    parser.add_argument(
        "--reference",
        metavar="FILE",
        help="ordinary inputs, or a profile (default: learn a profile from the start of the log)",
    )
    parser.add_argument("--json", action="store_true", help="print JSON in place of the table")
    parser.add_argument("--html", metavar="FILE", help="also write a self-contained report")
    parser.add_argument(
        "--plan", metavar="N", help="the plan on which equivalent queries are calibrated"
    )
    parser.add_argument("--key-file", metavar="FILE", help="hash with a deployment's secret key")
    add_encoder(parser)
    add_log_arguments(parser)


def run(args: argparse.Namespace) -> None:
    from ringfence.keys import Key
    from ringfence.process import tune
    from ringfence_services.files.reference import load_profile
    from ringfence_services.scan.replay import PUBLIC_KEY, scan_log
    from ringfence_services.scan.table import print_findings

    plan = read_settings(args, Policy).plan
    page = args.html and check_output(args.html, args.log, args.reference, args.key_file)
    profile = load_profile(args.reference, args.encoder) if args.reference else None
    tune()
    findings = scan_log(
        args.log,
        profile,
        key=Key(Path(args.key_file).read_bytes().strip() if args.key_file else PUBLIC_KEY),
        plan=plan,
        encoder=args.encoder,
        columns=dict(args.column or ()),
        date_order=args.date_order,
    )
    strays = [c for c in findings.coalitions if any(e.kind == "deviation" for e in c.evidence)]
    if args.reference and 2 * sum(len(c.members) for c in strays) > findings.accounts:
        findings.notes.append("most accounts differ from the reference; are its units the log's?")
        print(f"{args.log}: {findings.notes[-1]}", file=sys.stderr)
    if page:
        from ringfence_services.console.report import render_report

        page.write_bytes(render_report(findings, Path(args.log).name).encode(errors="replace"))
        print(f"wrote {page}", file=sys.stderr)
    if args.json:
        print(json.dumps(msgspec.to_builtins(findings)))
    else:
        print_findings(findings)

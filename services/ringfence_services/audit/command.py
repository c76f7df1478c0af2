"""The flags and output that every audit shares."""

import argparse
import sys
from collections.abc import Callable
from pathlib import Path

import msgspec

from ringfence_services.audit.settings import EndpointSettings
from ringfence_services.cli.arguments import check_output
from ringfence_services.cli.options import add_settings


def add_shared_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--json", action="store_true", help="print JSON in place of the summary")
    parser.add_argument("--html", metavar="FILE", help="also write a self-contained report")
    add_settings(parser, EndpointSettings, "endpoint")


def page_path(args: argparse.Namespace, *inputs: str | None) -> Path | None:
    """Call this first: a report that cannot be written should not cost a budget."""
    return check_output(args.html, *inputs) if args.html else None


def publish(
    args: argparse.Namespace,
    findings: msgspec.Struct,
    summary: str,
    page: Path | None,
    draw: Callable[[], str],
) -> None:
    print(msgspec.json.encode(findings).decode() if args.json else summary)
    if page:
        page.write_text(draw(), encoding="utf-8")
        print(f"wrote {page}", file=sys.stderr)

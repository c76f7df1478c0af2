"""`ringfence demo`: watch a ring get caught in front of a real model."""

import argparse
import os
import sys
import tempfile
from pathlib import Path

from ringfence_services.cli.arguments import check_output

PAGE = "ringfence-demo.html"


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--html", metavar="FILE", help=f"where to draw it (default: ./{PAGE})")


def run(args: argparse.Namespace) -> None:
    from threadpoolctl import threadpool_limits

    from ringfence_services.demo.show import describe, draw
    from ringfence_services.demo.story import play

    folder = "." if args.html or os.access(".", os.W_OK) else tempfile.mkdtemp(prefix="ringfence-")
    page = check_output(args.html or str(Path(folder, PAGE)))
    with threadpool_limits(1):  # the matrices are small, and the sidecar needs a core
        results = play()
    text = "\n".join(describe(results, sys.stdout.encoding))
    print(text.encode(sys.stdout.encoding, "replace").decode(sys.stdout.encoding))
    page.write_text(draw(results), encoding="utf-8")
    print(f"\nThe accounts and their links are drawn in {page.resolve().as_uri()}")

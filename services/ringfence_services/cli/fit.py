"""`ringfence fit`: learn a profile from reference inputs."""

import argparse
from pathlib import Path

from ringfence_schemas.errors import InputError


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "inputs",
        metavar="REFERENCE",
        help="ordinary inputs, never the training set: Parquet, JSON Lines, CSV or .npy",
    )
    parser.add_argument("-o", "--out", metavar="PROFILE", required=True, help="file to write")
    parser.add_argument("--robust", action="store_true", help="the inputs may include attacks")
    add_encoder(parser)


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


def run(args: argparse.Namespace) -> None:
    from ringfence_services.files.reference import load_profile

    output = check_output(args.out, args.inputs)
    profile = load_profile(args.inputs, args.encoder, robust=args.robust)
    size = output.write_bytes(profile.to_bytes())
    print(f"{output}: profile {profile.id}, {profile.space.kind} inputs, {size / 1000:,.0f} kB")

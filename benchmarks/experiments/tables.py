"""Results as Markdown."""

from collections.abc import Iterable, Sequence


def print_table(title: str, headings: Sequence[object], rows: Iterable[Sequence[object]]) -> None:
    """Rows are printed as they come, so a generator shows progress."""
    print(f"\n{title}\n")
    print("|", " | ".join(map(str, headings)), "|")
    print("|---" * len(headings) + "|", flush=True)
    for row in rows:
        print("|", " | ".join(map(str, row)), "|", flush=True)

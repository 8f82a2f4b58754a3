"""Count the files of real repositories that masking alters, tests and lock files included.

    python -m benchmarks.masking CHECKOUT... [--show]

Each tracked text file is masked as the output of `cat` would be, in one session for each checkout,
so a value that one file gives away is also masked in the files after it. The exit status is 1 if
more than 0.1% of all files are altered.
"""

import argparse
import subprocess
import sys
from pathlib import Path

from mcp_shell.command.command import Command
from mcp_shell.guard.core import Guard
from mcp_shell.guard.execution.masker import CallMasker
from mcp_shell.secrets.excerpts import format_excerpt
from mcp_shell.secrets.files import read_text_file

MAX_ALTERED_FRACTION = 0.001


def count_altered_files(checkout: Path, *, show: bool) -> tuple[int, int, int]:
    """Return the numbers of altered, readable and hidden text files in `checkout`."""
    listing = subprocess.run(
        ["git", "ls-files", "-z"], cwd=checkout, capture_output=True, check=True
    )
    command = Command.from_source("cat file")
    altered_count = readable_count = 0
    with Guard([checkout]) as guard:
        guard.masker.preload_values(guard.start)
        hidden_paths = set(guard.sandbox.hidden_index.hidden)
        for name in listing.stdout.decode().split("\0")[:-1]:
            path = f"{guard.start}/{name}"
            text = None if path in hidden_paths else read_text_file(path, 16 << 20)
            if text is None or "\0" in text:
                continue
            masker = CallMasker(guard.masker, command, guard.start)
            masker.load_values([path])
            masked_text, masked_count = masker.mask_output(text)
            readable_count += 1
            altered_count += bool(masked_count)
            if masked_count and show:
                pairs = zip(text.split("\n"), masked_text.split("\n"), strict=True)
                line = next(masked for original, masked in pairs if original != masked)
                print(f"  {name} ({masked_count}): {format_excerpt(line.strip(), 120)}")
    return altered_count, readable_count, len(hidden_paths)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("checkouts", type=Path, nargs="+")
    parser.add_argument("--show", action="store_true", help="print each file's first altered line")
    args = parser.parse_args()
    total_altered = total_files = 0
    for checkout in args.checkouts:
        altered_count, file_count, hidden_count = count_altered_files(checkout, show=args.show)
        print(f"{checkout.name:24}{altered_count:6,} of {file_count:7,}; {hidden_count} hidden")
        total_altered, total_files = total_altered + altered_count, total_files + file_count
    print(f"{'all':24}{total_altered:6,} of {total_files:7,} ({total_altered / total_files:.2%})")
    sys.exit(total_altered / total_files > MAX_ALTERED_FRACTION)


if __name__ == "__main__":
    main()

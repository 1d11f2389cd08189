#!/usr/bin/env python3
"""Prints the output of `BINARY notices`, then the licence files of the crates that it lists.

Usage: scripts/notices.py BINARY
"""

import json
import re
import subprocess
import sys
from collections import defaultdict
from pathlib import Path

REPOSITORY = Path(__file__).resolve().parent.parent
CRATE_LINE = re.compile(r"^(\S+) v(\d[^\s:]*)", re.MULTILINE)
LICENSE_NAME = re.compile(r"(un)?licen[cs]e|copying|copyright|notice|patents", re.IGNORECASE)
SOURCE_SUFFIXES = {".c", ".h", ".py", ".rs", ".sh"}


def read_packages() -> dict[tuple[str, str], dict]:
    """Returns Cargo's metadata for the crates in Cargo.lock, by name and version."""
    command = ["cargo", "metadata", "--locked", "--format-version", "1"]
    metadata = json.loads(subprocess.check_output(command, cwd=REPOSITORY))
    return {(package["name"], package["version"]): package for package in metadata["packages"]}


def read_license_texts(package: dict) -> list[str]:
    """Returns the text of each licence file in `package`, including those of bundled C libraries."""
    directory = Path(package["manifest_path"]).parent
    paths = {
        path
        for path in directory.rglob("*")
        if path.is_file()
        and path.suffix not in SOURCE_SUFFIXES
        and any(LICENSE_NAME.match(part) for part in path.relative_to(directory).parts)
    }
    if package["license_file"]:
        paths.add(directory / package["license_file"])
    return [path.read_text(encoding="utf-8", errors="replace").strip() for path in sorted(paths)]


def describe_missing_license(package: dict) -> str:
    """Returns the notice for a `package` that was published without a licence file."""
    authors = ", ".join(package["authors"]) or "its contributors"
    return (
        f"Published by {authors} under {package['license']}, without a licence file.\n"
        "The standard texts are at https://spdx.org/licenses/."
    )


def main() -> None:
    if len(sys.argv) != 2:
        sys.exit(__doc__)
    summary = subprocess.check_output([sys.argv[1], "notices"], encoding="utf-8")
    packages = read_packages()
    crates_by_text = defaultdict(list)
    for name, version in CRATE_LINE.findall(summary):
        package = packages.get((name, version))
        if package is None:
            sys.exit(f"error: {name} {version} is not in Cargo.lock; build {sys.argv[1]} again")
        for text in dict.fromkeys(read_license_texts(package) or [describe_missing_license(package)]):
            crates_by_text[text].append(f"{name} {version}")

    sys.stdout.reconfigure(encoding="utf-8")
    print(summary)
    for text, crates in crates_by_text.items():
        print("=" * 80, *crates, "-" * 80, text, "", sep="\n")


if __name__ == "__main__":
    main()

"""JAX releases, as tuples that compare."""

import re

Version = tuple[int, int, int]


def parse_version(text: str) -> Version:
    """`"0.12"`, `"v0.12.1"` and `"0.12.1.dev20261201"` are all understood. A fourth number is dropped."""
    match = re.fullmatch(
        r"[vV]?(\d+)\.(\d+)(?:\.(\d+)(?:\.\d+)?)?(?:[.+-]?(?:dev|post|rc|a|b)[\w.+]*|\+[\w.]+)?", text.strip()
    )
    if not match:
        raise ValueError(f"{text!r} is not a release such as 0.12.1")
    return int(match[1]), int(match[2]), int(match[3] or 0)


def format_version(version: Version) -> str:
    return ".".join(map(str, version))

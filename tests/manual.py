"""The manual's pages, and the code in them."""

import re
from pathlib import Path

ROOT = Path(__file__).resolve().parent.parent
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]
RULE_PAGES = sorted((ROOT / "docs" / "rules").glob("*.md"))


def blocks(language, pages=PAGES):
    return [
        block for page in pages for block in re.findall(rf"(?ms)^```{language}\n(.*?)^```", page.read_text())
    ]


def commands(pages=PAGES):
    """Those in shell blocks."""
    lines = (line for block in blocks("sh", pages) for line in block.replace("\\\n", "").splitlines())
    return list(dict.fromkeys(re.sub(r" +#.*", "", line) for line in lines if line.strip()))


def mentioned():
    """Those too that run this repository's programs from an indented block, or within a sentence."""
    text, own = (
        "".join(page.read_text() for page in PAGES + RULE_PAGES),
        "jaxfix |make |python (?:-m )?(?:tools|bench)",
    )
    found = re.findall(rf"(?m)^    ((?:{own}).*)|`((?:{own})[^`]*)`", text)
    return list(dict.fromkeys([*commands(), *map("".join, found)]))

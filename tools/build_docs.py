"""Write docs/rules/ from the pages that `jaxfix --explain` prints."""

import shutil
from pathlib import Path

from jaxfix.codemods.rules.registry import GROUPS, RULES

FOLDER = Path(__file__).resolve().parent.parent / "docs" / "rules"
NOTICE = "<!-- Written by `make docs` from the pages under codemods/rules/. Edit those. -->\n"


def pages() -> dict[str, str]:
    index = "# Rules\n\n`jaxfix --explain RULE` prints the same pages. Both groups are on by default.\n"
    for group in GROUPS:
        index += f"\n## Group `{group}`\n\n| Rule | What it finds |\n|---|---|\n"
        rules = (rule for rule in RULES.values() if rule.group == group)
        index += "".join(f"| [`{rule.name}`]({rule.name}.md) | {rule.summary} |\n" for rule in rules)
    texts = {"README.md": index} | {f"{name}.md": rule.page for name, rule in RULES.items()}
    return {name: NOTICE + text for name, text in texts.items()}


if __name__ == "__main__":
    shutil.rmtree(FOLDER, ignore_errors=True)
    FOLDER.mkdir()
    for name, text in pages().items():
        (FOLDER / name).write_text(text, encoding="utf-8")

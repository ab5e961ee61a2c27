"""The rules that carry a project to a newer release."""

from jaxfix.codemods.checking.rule import Rule

PINS = Rule("dependency-pin", "upgrade", "upgrades.pins:check", reads_requirements=True)

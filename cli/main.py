"""The `jaxfix` command's options."""

from __future__ import annotations

import gc
import os
import re
import sys
from collections.abc import Iterator
from itertools import takewhile
from typing import Any

import click

from jaxfix import __version__
from jaxfix.cli.command import Command
from jaxfix.cli.request import Request
from jaxfix.cli.terminal import Output, inert
from jaxfix.codemods.engine.errors import UsageError
from jaxfix.codemods.engine.options import FORMATS, checked
from jaxfix.codemods.engine.registry import GROUPS, RULES

INTERRUPTED, PIPE_CLOSED = 130, 141


@click.command(context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 110})
@click.argument("paths", nargs=-1, metavar="[PATH]...")
@click.option("--dry-run", is_flag=True, help="Write nothing; print a diff for `git apply`.")
@click.option("--check", is_flag=True, help="Write nothing; list the findings.")
@click.option("-i", "--interactive", is_flag=True, help="Ask about each fix.")
@click.option("--unsafe-fixes/--no-unsafe-fixes", default=None, help="Also apply the fixes that need a look.")
@click.option("--docs/--no-docs", default=None, help="Also fix examples in docstrings, Markdown and reST.")
@click.option(
    "--select", metavar="RULES", multiple=True, help="Only these rules or groups (see --list-rules)."
)
@click.option("--ignore", metavar="RULES", multiple=True, help="Not these rules or groups.")
@click.option("--target-jax", metavar="V", help="The release that the code must run on. Default: detected.")
@click.option(
    "--min-jax", metavar="V", help="The oldest release that must keep working. Default: the target."
)
@click.option(
    "--target", metavar="LIB==V", multiple=True, help="The release of a library. Default: detected."
)
@click.option("--tpu", metavar="CHIP", help="The chip that Pallas kernels are for, such as v5e.")
@click.option("--dtype", metavar="D", help="The dtype to assume where a kernel's cannot be inferred.")
@click.option("--compute-on", metavar="hoist|inline", help="The one way to undo a nested compute_on.")
@click.option("--recipes", metavar="FILE", multiple=True, help="Also apply the recipes in this TOML file.")
@click.option("--exclude", metavar="GLOB", multiple=True, help="Leave out these files or folders.")
@click.option("--from-error", metavar="LOG", help="Fix only what a crash log shows (- is stdin).")
@click.option(
    "--run", metavar="CMD", help="Watch this shell command, fix what it shows, and prove the fixes."
)
@click.option(
    "--run-timeout",
    metavar="SECONDS",
    type=click.FloatRange(0, 1e9, min_open=True),
    help="For each run. Default: 1800 with --run.",
)
@click.option(
    "--run-devices", metavar="N", type=click.IntRange(1, 4096), help="CPU devices to give the command."
)
@click.option("--verify", metavar="CMD", help="Keep the fixes unless this shell command loses by them.")
@click.option("--undo", is_flag=True, help="Take back the last run that changed files; repeat for more.")
@click.option("--formatter", metavar="CMD", help="Pipe each changed file through this shell command.")
@click.option("--baseline", metavar="FILE", help="Report only the findings that this file does not list.")
@click.option("--write-baseline", metavar="FILE", help="Fix nothing; list today's findings in this file.")
@click.option("--exit-zero", is_flag=True, help="Exit with 0 instead of 1.")
@click.option("--jobs", metavar="N", type=int, help="Processes to use. Default: one per core.")
@click.option("--no-cache", is_flag=True, help="Neither read nor write the cache of results.")
@click.option("--shard", metavar="K/N", help="Do part K of N disjoint parts.")
@click.option("--format", metavar="|".join(FORMATS), help="How to report. Default: text.")
@click.option(
    "--statistics", is_flag=True, default=None, help="Count findings by rule instead of listing them."
)
@click.option("--max-file-size", metavar="SIZE", help="Refuse larger files. Default: 10MB.")
@click.option("--stdin-filename", metavar="PATH", help="The file that stdin stands for.")
@click.option("--explain", metavar="RULE|NAME", help="Print a rule's page, or the history of a dotted name.")
@click.option("--list-rules", is_flag=True, help="List the rules.")
@click.version_option(__version__, message="jaxfix %(version)s")
def main(explain: str | None, list_rules: bool, shard: str | None, **given: Any) -> int:
    """Find code that JAX will reject, and rewrite it in place.

    PATH is a file, a folder (default: the current one), or - for stdin to stdout.

    Exit code 0: nothing is left to do. 1: findings remain, or --check or --dry-run found some.
    2: wrong usage, or a file could not be read, parsed or written.
    """
    if explain is not None or list_rules:
        Output(sys.stdout).line(_rule_list() if explain is None else _page(explain))
        return 0
    _refuse_empty(given)
    request = Request(shard=_shard(shard), **{key: given.pop(key) for key in Request._fields if key in given})
    request.validate()
    options = {key.replace("_", "-"): value for key, value in given.items() if value not in (None, ())}
    return Command(request, checked(options, "--"), list(_options(click.get_current_context().obj))).run()


def _options(arguments: list[str]) -> Iterator[list[str]]:
    """Each as it was typed, with its value."""
    valued = {name for one in main.params if not getattr(one, "is_flag", True) for name in one.opts}
    words = iter(arguments)
    for word in takewhile("--".__ne__, words):
        if word.startswith("-") and word != "-":
            yield [word, next(words)] if word in valued else [word]


def _refuse_empty(given: dict[str, Any]) -> None:
    """An unset shell variable must not rewrite the working folder, or pass as a check that checks nothing."""
    for key in ("paths", "select", "verify", "run", "formatter", "write_baseline"):
        name = "a path" if key == "paths" else f"--{key.replace('_', '-')}"
        values = [given[key]] if isinstance(given[key], str) else given[key] or ()
        if not all(value.strip() for value in values):
            raise UsageError(f"{name} cannot be empty")


def _page(name: str) -> str:
    import difflib

    if name.lower() in RULES:
        return RULES[name.lower()].page.rstrip()
    if name.lower() in GROUPS:
        return _rule_list(name.lower())
    if "." not in name:
        close = "".join(f"Did you mean {rule}? " for rule in difflib.get_close_matches(name, RULES, n=1))
        choice = "Give one from --list-rules, or a dotted name such as jax.tree_map."
        raise UsageError(f"--explain: unknown rule {name!r}. {close}{choice}")
    from jaxfix.codemods.upgrades.names.history import history

    try:
        return history(name.removesuffix("()"))
    except LookupError as hint:
        raise UsageError(f"--explain: no catalogue has {name!r}. {hint}".rstrip()) from None


def _rule_list(group: str = "") -> str:
    width = max(map(len, RULES))
    rules = (rule for rule in RULES.values() if group in ("", rule.group))
    return "\n".join(f"{rule.name:{width}}  {rule.group:7}  {rule.summary}" for rule in rules)


def _shard(text: str | None) -> tuple[int, int] | None:
    if text is None:
        return None
    match = re.fullmatch(r"(\d{1,9})/(\d{1,9})", text)
    if not match or not 1 <= int(match[1]) <= int(match[2]):
        raise UsageError(f"--shard: expected K/N with K from 1 to N, such as 2/8, not {text!r}")
    return int(match[1]), int(match[2])


def exit_code(arguments: list[str]) -> int:
    try:
        with main.make_context("jaxfix", list(arguments), obj=arguments) as context:
            return int(main.invoke(context))
    except click.exceptions.Exit as done:
        return done.exit_code
    except (UsageError, click.ClickException) as error:
        message = error.format_message() if isinstance(error, click.ClickException) else str(error)
        Output(sys.stderr).line(f"jaxfix: error: {inert(message)}")
        return 2
    except KeyboardInterrupt:
        Output(sys.stderr).line("\njaxfix: interrupted")
        return INTERRUPTED
    except BrokenPipeError:
        return PIPE_CLOSED
    except OSError as error:  # such as a full disk under stdout, or a working folder that has been removed
        Output(sys.stderr).line(f"jaxfix: error: {inert(str(error))}")
        return 2
    except Exception as error:
        if os.environ.get("JAXFIX_DEBUG"):
            raise
        Output(sys.stderr).line(f"jaxfix: internal error: {inert(repr(error))} (see JAXFIX_DEBUG)")
        return 2


def run() -> None:
    # The collector would rescan every syntax tree again and again; they hold no cycles for it to find.
    gc.disable()
    for name in ("stdin", "stdout", "stderr"):
        if getattr(sys, name) is None:  # closed by the caller, as with `2>&-`
            setattr(sys, name, open(os.devnull, "r+"))  # noqa: SIM115
    code = exit_code(sys.argv[1:])
    os._exit(code)  # all output is flushed, and freeing the trees one by one would only take time

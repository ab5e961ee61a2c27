"""`--interactive`: one question per fix."""

from __future__ import annotations

from contextlib import AbstractContextManager

from jaxfix.cli.diffs import show_changes
from jaxfix.cli.editor import edited
from jaxfix.cli.keyboard import Keyboard
from jaxfix.cli.terminal import Output, inert, signals_calling
from jaxfix.cli.text_report import show_finding
from jaxfix.codemods.checking.finding import Finding
from jaxfix.codemods.checking.suppression import Suppressions
from jaxfix.codemods.editing.fix import Declined, Fix
from jaxfix.codemods.engine.pipeline import Migration, Round, StopChoosing
from jaxfix.codemods.sources.errors import SourceError

_KEYS = {
    "y": "apply this fix",
    "n": "skip it (also Enter)",
    "a": "apply it and the rest in this file",
    "d": "skip it and the rest in this file",
    "r": "apply it and every later fix of this rule",
    "e": "edit the result in $EDITOR",
    "i": "reject it for good, with an ignore comment",
    "s": "switch to the other rewrite",
    "q": "quit, keeping what was accepted",
    "?": "show this help",
}


class Review:
    """A chooser for the pipeline that asks the user."""

    def __init__(self, migration: Migration, output: Output, keyboard: Keyboard) -> None:
        self._migration, self._output, self._keyboard = migration, output, keyboard
        self._decided: dict[str, bool] = {}  # by path or by rule
        self._asked = 0
        self._is_listening = self._is_stopped = False
        self.silencers: set[Fix] = set()

    def __call__(self, finding: Finding, current: Round) -> Fix | None:
        decided = self._standing_answer(finding)
        if decided is not None or finding.fix is None:
            return finding.fix if decided else None
        self._asked += 1
        later = {f.fix for f in current.waiting if self._standing_answer(f) is None} - {finding.fix}
        return self._review(finding, finding.fix, current, f"{self._asked} of {self._asked + len(later)}")

    def keeping_answers(self) -> AbstractContextManager[None]:
        """Within the block, Ctrl-C ends the questions instead of the run."""

        def stop(*_: object) -> None:
            self._is_stopped = True
            if self._is_listening:
                raise KeyboardInterrupt

        return signals_calling(stop)

    def _standing_answer(self, finding: Finding) -> bool | None:
        return self._decided.get(finding.place.path, self._decided.get(finding.rule))

    def _review(self, finding: Finding, fix: Fix, current: Round, count: str) -> Fix | None:
        offers = [(finding.message, fix)] + ([finding.alternative[1:]] if finding.alternative else [])
        keys = [key for key in _KEYS if key != "s" or len(offers) > 1]
        code, is_shown = self._migration.project.code(finding.place.path), False
        while True:
            message, fix = offers[0]
            if not is_shown and not self._show(finding._replace(message=message, fix=fix), fix):
                return fix  # the pipeline will refuse it too, and report why
            answer, is_shown = self._answer(f"{count}: apply this {fix.grade} fix [{','.join(keys)}]? "), True
            if answer in ("a", "d", "r"):
                self._decided[finding.rule if answer == "r" else finding.place.path] = answer != "d"
            if answer in ("y", "n", "a", "d", "r"):
                return None if answer in "nd" else fix
            if answer == "i":
                silencer = Suppressions(code).fix_for(finding)
                self.silencers.add(silencer)
                return silencer
            if answer == "s" and len(offers) > 1:
                offers, is_shown = offers[::-1], False
            elif answer == "e":
                offers[0] = message, self._edit(fix, current)
                is_shown = offers[0][1] == fix
            else:
                self._output.line("\n".join(f"  {key}  {_KEYS[key]}" for key in keys))

    def _show(self, finding: Finding, fix: Fix) -> bool:
        try:
            changes = self._migration.preview(fix)
        except (Declined, SourceError):
            return False
        self._output.line()
        show_finding(self._output, finding, f"{fix.grade} fix", with_source=False)
        show_changes(self._output, changes)
        return True

    def _answer(self, question: str) -> str:
        text = self._output.styled(question, "blue", bold=True).encode()
        try:
            self._is_listening = True
            answer = "q" if self._is_stopped else self._keyboard.ask(lambda: self._output.write(text))
            self._output.line(inert(answer))
        except (KeyboardInterrupt, OSError):  # OSError: the terminal has gone
            answer = "q"
        finally:
            self._is_listening = False
        if answer == "q":
            raise StopChoosing
        return answer

    def _edit(self, fix: Fix, current: Round) -> Fix:
        try:
            result = edited(self._migration.project, fix, self._keyboard.stream)
            if not current.batch.admits(result):
                raise Declined("it changes a line that a fix you accepted also changes", "cannot-be-applied")
            self._migration.preview(result)
        except (Declined, SourceError) as reason:
            self._output.line(self._output.styled(f"The edit was not taken: {reason}.", "red"))
            return fix
        return result

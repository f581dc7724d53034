"""What a check found, in words for its user and as JSON for a bug report."""

import dataclasses
import textwrap
from collections.abc import Mapping
from typing import Any, Literal

from egoaco_jax.checkup.privacy import impersonal

FORMAT_VERSION = 1
Status = Literal["ok", "warning", "failed", "skipped"]
REPORT_IT = "report it with the output of `egoaco check --json`."
_WIDTH, _MARGIN = 110, 22


@dataclasses.dataclass(frozen=True)
class Finding:
    part: str
    status: Status
    summary: str
    remedy: str = ""
    figures: Mapping[str, Any] = dataclasses.field(default_factory=dict)
    cause: str = ""  # an error's own words. Only they and the settings can name the user's things
    process: int = 0

    def __str__(self) -> str:
        status = self.status.upper() if self.status == "failed" else self.status
        where = f"In process {self.process}: " if self.process else ""
        text = f"{where}{self.summary}: {self.cause}" if self.cause else f"{where}{self.summary}"
        return _hanging(f"{status:<9}{self.part}".ljust(_MARGIN), text)


@dataclasses.dataclass(frozen=True)
class Checkup:
    findings: tuple[Finding, ...]  # the first process's, then what went wrong in the others
    settings: Mapping[str, str]  # the environment variables that sway JAX
    seconds: float
    # A device or another host may wait for ever, and so may this process as it exits.
    is_cut_short: bool = False

    @property
    def passed(self) -> bool:
        return all(finding.status != "failed" for finding in self.findings)

    @property
    def verdict(self) -> str:
        failed, warned = (
            ", ".join(dict.fromkeys(each.part for each in self.findings if each.status == status))
            for status in ("failed", "warning")
        )
        if failed:
            return f"FAILED: {failed}."
        return f"Passed, with a warning: {warned}." if warned else "Passed: this machine is fit to train."

    def __str__(self) -> str:
        remedies = dict.fromkeys(each.remedy for each in self.findings if each.remedy)
        lines = [*map(str, self.findings), "", f"{self.verdict} The check took {self.seconds:.0f} s."]
        return "\n".join(lines + [_hanging("- ", remedy) for remedy in remedies])

    def to_json(self) -> dict[str, Any]:
        """Without names of users or hosts, paths, addresses or secrets."""
        return {
            "format_version": FORMAT_VERSION,
            "passed": self.passed,
            "verdict": self.verdict,
            "seconds": round(self.seconds, 1),
            "settings": {name: impersonal(value) for name, value in self.settings.items()},
            "findings": [vars(each) | {"cause": impersonal(each.cause)} for each in self.findings],
        }


def _hanging(lead: str, text: str) -> str:
    indents: dict[str, Any] = {"initial_indent": lead, "subsequent_indent": " " * len(lead)}
    return textwrap.fill(text, _WIDTH, break_long_words=False, break_on_hyphens=False, **indents)

"""The result of an audit: shown in a notebook, printed, or saved."""

import base64
import copy
import html
import json
from importlib.resources import files
from pathlib import Path
from typing import Any

from gaugelib.auditing import layout, wording
from gaugelib.auditing.findings import FORMAT_VERSIONS, Findings, from_plain
from gaugelib.files import PathLike, write_whole

PAGE = """<!DOCTYPE html>
<html lang="en"><meta charset="utf-8"><title>{title}</title>
<meta name="viewport" content="width=device-width, initial-scale=1">
<meta name="color-scheme" content="light dark">
<style>body{{font:16px/1.5 system-ui,sans-serif;max-width:50rem;margin:2rem auto;padding:0 1rem}}
</style><body>{body}</body></html>
"""


def check_destination(path: Path) -> None:
    """Raise unless a report can be saved at `path`."""
    if path.suffix.lower() not in (".html", ".htm", ".json"):
        raise ValueError(f"cannot save as {path.name}: the name must end in .html or .json")
    if path.is_dir() or not path.parent.is_dir():
        raise ValueError(f"cannot save as {path}: it must be a file in a folder that exists")


class Audit:
    """What :func:`audit` found. It displays in a notebook, and prints in a terminal."""

    def __init__(self, findings: dict[str, Any]) -> None:
        self._findings = findings  # plain data, so that keys from a later release survive a save

    @property
    def findings(self) -> Findings:
        """The findings as frozen dataclasses, whose fields are the keys of :meth:`to_dict`."""
        return from_plain(Findings, self._findings)

    def to_dict(self) -> dict[str, Any]:
        """Return the findings as plain data, in which an infinite kappa is None."""
        return copy.deepcopy(self._findings)

    def save(self, path: PathLike) -> None:
        """Write one self-contained ``.html`` page, or strict ``.json``, in one atomic step."""
        check_destination(path := Path(path).expanduser())
        if path.suffix.lower() == ".json":
            text = json.dumps(self._findings, indent=1, allow_nan=False) + "\n"
        else:
            title = html.escape(layout.unmarked(next(wording.sections(self.findings)).title))
            text = PAGE.format(title=title, body=self._repr_html_())
        write_whole(path, text)

    @classmethod
    def load(cls, path: PathLike) -> "Audit":
        """Open an audit that was saved as JSON."""
        try:
            saved = json.loads(Path(path).expanduser().read_text(encoding="utf-8-sig"))
            version = saved.get("format_version") if isinstance(saved, dict) else None
            if from_plain(int, version, "format_version") in FORMAT_VERSIONS:
                report = cls(saved)
                str(report)  # reads every field, so that damage shows now
                return report
        except (ValueError, LookupError, OverflowError, RecursionError) as error:
            raise ValueError(f"{path} is not an audit saved as JSON: {error}") from None
        raise ValueError(f"{path} has format version {version}; upgrade gaugelib to read it")

    def __repr__(self) -> str:
        return "\n\n".join(map(layout.as_text, wording.sections(self.findings)))

    def _repr_html_(self) -> str:
        from gaugelib.auditing.chart import DESCRIPTION, draw  # loads matplotlib

        style = (files("gaugelib.auditing") / "report.css").read_text(encoding="utf-8")
        body = f"<style>{style}</style>"
        for section in wording.sections(self.findings):
            body += layout.as_html(section)
            if section.has_figure:
                png = base64.b64encode(draw(self.findings)).decode()
                body += f'<img alt="{DESCRIPTION}" src="data:image/png;base64,{png}">'
        return f'<div class="gauge-audit tex2jax_ignore mathjax_ignore">{body}</div>'

"""Grade a folder of notebooks into a gradebook and feedback. Each runs in a sandbox."""

import argparse
import io
import os
import shutil
import sys
from pathlib import Path

from assignments.authoring.source import Assignment, load
from assignments.intake import submissions
from assignments.marks import attention, feedback, gradebook, marking_sheet
from assignments.marks.history import Note
from assignments.runner import sandbox
from assignments.runner.class_run import announce, run_all
from assignments.runner.run_result import GRADER_ERROR, Result
from assignments.runner.worker_pool import Limits


def grade(
    assignment: Assignment, folder: Path, output: Path, limits: Limits, jobs: int, again: bool
) -> tuple[dict[str, Result], list[Note]]:
    """Write the gradebook and reports to ``output``, and return the results and open notes."""
    found, other_files = submissions.find(folder)
    book = output / "gradebook.csv"
    if output.resolve().is_relative_to(folder.resolve()):
        raise ValueError(f"the output {output} must be outside the folder of submissions")
    if limits.sandbox:
        linked = [entry for entry in found.values() if isinstance(entry, Path)]
        sandbox.keep_out(filter(None, [folder, *linked, output, assignment.source]))
    gradebook.check(book, assignment, found)  # refuse a damaged one before the long wait
    mathjax = marking_sheet.mathjax()
    output.mkdir(parents=True, exist_ok=True)
    _hide_from_git(output)
    _hide_from_git(folder)

    results, work = {}, {}
    for name, path in found.items():
        try:
            work[name] = submissions.read(path, assignment)
        except submissions.Rejected as rejection:
            results[name] = Result(*rejection.args)
            announce(name, results[name])
    results |= run_all(assignment, work, output / ".results.json", limits, jobs, again)
    results = {name: results[name] for name in found}

    versions = gradebook.record(book, assignment, results, work)
    _remove_feedback(output / "feedback")
    for name, file in feedback.file_names(results).items():
        if not attention.holds(versions[name].notes):
            text = feedback.letter(assignment, name, results[name], versions[name].row)
            _write(output / "feedback" / file, text)
    _write(output / "marking" / "failed-checks.txt", feedback.failed_checks(assignment, results))
    for question in assignment.written:
        sheet = output / "marking" / f"{question.name}.html"
        _write(sheet, marking_sheet.page(assignment, question, work, other_files))
        sheet.with_suffix(".md").unlink(missing_ok=True)  # an earlier version's, now out of date
    shutil.copyfile(mathjax, output / "marking" / "mathjax.js")

    notes = {name: version.notes for name, version in versions.items()}
    _write(output / "attention.txt", attention.summary(notes))
    graded = sum(result.status == "graded" for result in results.values())
    print(f"Graded {graded} of {len(results)}: {book}\n\n{attention.summary(notes)}", end="")
    return results, [note for name in notes for note in notes[name]]


def _hide_from_git(folder: Path) -> None:
    """Keep names and marks out of any repository, unless the folder has rules of its own."""
    if folder.is_dir() and not (folder / ".gitignore").exists():
        try:
            (folder / ".gitignore").write_text("# Students' work and marks.\n*\n", encoding="ascii")
        except OSError as error:
            print(f"note: git may see {folder}, which cannot be written to ({error.strerror})")


def _remove_feedback(folder: Path) -> None:
    """Remove what earlier runs wrote, so that nothing out of date can be sent."""
    for file in folder.glob("*.txt"):
        if file.read_bytes().partition(b"\n")[2].startswith(feedback.SUBMISSION.encode()):
            file.unlink()


def _write(path: Path, text: str) -> None:
    path.parent.mkdir(exist_ok=True)
    path.write_text(text, encoding="utf-8", errors="replace")


def main(arguments: list[str] | None = None) -> int:
    parser = argparse.ArgumentParser(prog="python -m assignments.grade", description=__doc__)
    add = parser.add_argument
    add("name", help="the assignment's name, or the path of its source")
    add("folder", help="a folder or zip, with a notebook, zip or subfolder for each student")
    add("--output", type=Path, help="default: FOLDER-grades/NAME, beside FOLDER")
    add("--seconds", type=float, default=Limits.seconds, help="for each (default: %(default)s)")
    add("--gigabytes", type=float, default=Limits.gigabytes, help="for each (default: %(default)s)")
    add("--jobs", type=int, default=min(4, os.cpu_count() or 1), help="how many to run at once")
    add("--again", action="store_true", help="also run those that are unchanged")
    add("--no-sandbox", action="store_true", help="let students' code do all that you can")
    options = parser.parse_args(arguments)
    if not (options.name and options.folder):  # an empty folder name would mean this one
        parser.error("name both the assignment and the folder of submissions")
    if not (options.seconds > 0 and options.gigabytes > 0 and options.jobs > 0):
        parser.error("--seconds, --gigabytes and --jobs must be positive")
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")  # not every console has every accent

    folder = Path(options.folder).expanduser()
    limits = Limits(options.seconds, options.gigabytes, sandbox=not options.no_sandbox)
    try:
        assignment = load(options.name)
        beside = folder.resolve().with_suffix("") if folder.is_file() else folder.resolve()
        output = options.output or Path(f"{beside}-grades") / assignment.name
        results, notes = grade(assignment, folder, output, limits, options.jobs, options.again)
    except (ValueError, OSError) as error:
        print(f"error: {error}", file=sys.stderr)
        return 1
    except KeyboardInterrupt:
        print("Interrupted. The same command will carry on from here.", file=sys.stderr)
        return 130
    failed = any(result.status == GRADER_ERROR for result in results.values())
    return int(failed or any(note.mistake for note in notes))


if __name__ == "__main__":
    sys.exit(main())

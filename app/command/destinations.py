"""Where an answer goes: the terminal, a file, and a plot."""

import sys
from dataclasses import dataclass
from pathlib import Path

from rich.console import Console

from app.catalogue import Question
from app.command.replies import Reply
from app.command.summary import print_notes, print_summary
from app.formats import DATA_FORMS, Format, plot_form_of, save_plot
from solvers.spec.errors import Refusal
from solvers.spec.requests import ExportRequest, Request


@dataclass(frozen=True)
class Destinations:
    output: Path | None
    plot: Path | None
    as_json: bool
    out: Console
    notes: Console

    def form_for(self, question: Question, request: Request, sources: list[Path]) -> Format:
        """Check every destination before the work begins."""
        for option, path in ("--output", self.output), ("--plot", self.plot):
            _require_usable(option, path, sources)
        if self.plot:
            plot_form_of(self.plot)
            question.require_form(Format.PNG, "invalid_option")
        if self.output is None:
            return Format.JSON
        if self.as_json:
            raise Refusal("invalid_option", "Give --json or --output, not both.")
        suffix = self.output.suffix.lower().removeprefix(".")
        if isinstance(request, ExportRequest) and suffix != Format.JSON:
            if suffix != (wanted := "stan" if request.target == "stan" else "py"):
                detail = f"The target is {request.target}. End --output with .{wanted}, or give "
                raise Refusal("invalid_option", f"{detail}--target stan, pymc or numpyro.")
            return Format.JSON
        if suffix not in DATA_FORMS:
            detail = "End --output with .json, .csv or .npz. For a picture, use --plot."
            raise Refusal("invalid_option", detail)
        question.require_form(Format(suffix), "invalid_option")
        return Format(suffix)

    def deliver(self, reply: Reply, request: Request) -> None:
        is_code = isinstance(request, ExportRequest)
        is_code &= not (self.as_json or (self.output and self.output.suffix.lower() == ".json"))
        if is_code:
            (code,) = reply.document()["files"].values()
            reply = reply._replace(write=lambda file: file.write(code.encode()))
        if self.output:
            with self.output.open("wb") as file:
                reply.write(file)
            self.out.print(f"Wrote {self.output}")
            print_notes(reply.document(), self.out)
        elif self.as_json or is_code:
            reply.write(sys.stdout.buffer)
            sys.stdout.buffer.write(b"\n" * self.as_json)
            sys.stdout.buffer.flush()
            print_notes(reply.document() if is_code else {}, self.notes)
        else:
            print_summary(reply.document(), request, self.out)
        if self.plot:
            save_plot(reply.document(), self.plot)
            self.notes.print(f"Wrote {self.plot}")


def _require_usable(option: str, path: Path | None, sources: list[Path]) -> None:
    if path is None:
        return
    if path.exists() and any(source.exists() and path.samefile(source) for source in sources):
        detail = f"{option} would overwrite the request or a file that it names. Use another name."
        raise Refusal("invalid_option", detail)
    if not path.parent.is_dir():
        raise Refusal("invalid_option", f"There is no folder {path.parent}. Make it first.")

"""The subcommands. JAX and the server are imported only by those that use them."""

import sys
from collections.abc import Iterator
from contextlib import contextmanager
from importlib.metadata import version
from pathlib import Path
from typing import Annotated

import typer
from pydantic import ValidationError
from rich.console import Console

from app.catalogue import QUESTIONS, Question, examples
from app.command.asking import Asking
from app.command.remote import Remote
from app.command.replies import Reply
from app.command.request_files import read_request_file
from app.command.summary import pretty_request, print_evidence, print_notes, print_summary
from app.formats import Format
from app.settings import Settings
from solvers.spec.errors import Refusal, quoted, suggestion
from solvers.spec.requests import Request
from solvers.spec.validation import validate

cli = typer.Typer(
    help="Probability matching priors for any model.",
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
)
# Users' text, such as b[0], is never markup. No table is squeezed, which would split its numbers.
_out, _err = (
    Console(markup=False, highlight=False, emoji=False, soft_wrap=True, width=10**4, stderr=stderr)
    for stderr in (False, True)
)


@contextmanager
def _reporting_refusals() -> Iterator[None]:
    try:
        yield
    except Refusal as refusal:
        _err.print(f"Error ({refusal.code}): {refusal}")
        if refusal.evidence:
            print_evidence(refusal.evidence.model_dump(exclude_none=True), _err)
        raise typer.Exit(1) from None


def _settings() -> Settings:
    try:
        return Settings()
    except ValidationError as invalid:
        error = invalid.errors()[0]
        variable = f"MATCHPRIOR_{error['loc'][0]}".upper()
        raise Refusal("invalid_setting", f"{variable}: {error['msg']}.") from None


def _add_command(question: Question) -> None:
    def command(
        file: Annotated[Path, typer.Argument(help="A JSON or YAML request, or - to read JSON.")],
        url: Annotated[str | None, typer.Option(help="Run on this server, not here.")] = None,
        as_json: Annotated[bool, typer.Option("--json", help="Print the whole answer.")] = False,
        output: Annotated[
            Path | None, typer.Option("--output", "-o", help="Write a .json, .csv or .npz file.")
        ] = None,
        job: Annotated[
            bool, typer.Option(help="Store the work, so that the same command resumes it.")
        ] = question.is_long,
    ) -> None:
        with _reporting_refusals():
            document, sources = read_request_file(file)
            form = _format_of(output, as_json, sources)
            question.require_form(form, "invalid_option")
            request = validate(question.request, document)
            reply = Asking(question, document, form, _settings(), _err).reply(request, url, job)
            try:
                _deliver(reply, request, output, as_json)
            except BrokenPipeError:
                raise  # the reader has seen enough, and Typer ends quietly
            except OSError as error:
                detail = f"Cannot write {output or 'the answer'}: {error.strerror}."
                raise Refusal("unwritable_file", detail) from None

    cli.command(question.name, help=question.summary)(command)


for _question in QUESTIONS:
    _add_command(_question)


def _format_of(output: Path | None, as_json: bool, sources: list[Path]) -> Format:
    if output is None:
        return Format.JSON
    if as_json:
        raise Refusal("invalid_option", "Give --json or --output, not both.")
    if output.exists() and any(source.exists() and output.samefile(source) for source in sources):
        detail = "--output would overwrite the request or a file that it names. Use another name."
        raise Refusal("invalid_option", detail)
    if not output.parent.is_dir():
        raise Refusal("invalid_option", f"There is no folder {output.parent}. Make it first.")
    try:
        return Format(output.suffix.lower().removeprefix("."))
    except ValueError:
        raise Refusal("invalid_option", "End --output with .json, .csv or .npz.") from None


def _deliver(reply: Reply, request: Request, output: Path | None, as_json: bool) -> None:
    if as_json:
        reply.write(sys.stdout.buffer)
        sys.stdout.buffer.write(b"\n")
        sys.stdout.buffer.flush()
    elif output is None:
        print_summary(reply.document(), request, _out)
    else:
        with output.open("wb") as file:
            reply.write(file)
        _out.print(f"Wrote {output}")
        print_notes(reply.document(), _out)


@cli.command("examples")
def print_example(
    name: Annotated[str, typer.Argument(help="Which example to print.")] = "lhc",
    show_list: Annotated[bool, typer.Option("--list", help="List the examples.")] = False,
) -> None:
    """Print a request to start from."""
    known = examples()
    with _reporting_refusals():
        if show_list:
            for key, example in known.items():
                _out.print(f"{key:<20} {example.question:<12} {example.summary}")
        elif name in known:
            _out.print(pretty_request(known[name].request))
        else:
            detail = f"There is no example {quoted(name)}. {suggestion(name, known)}"
            raise Refusal("unknown_example", detail)


@cli.command()
def cancel(
    job: Annotated[str, typer.Argument(help="The job's id.")],
    url: Annotated[str, typer.Option(help="The server that has it.")],
) -> None:
    """Cancel a job on a server."""
    with _reporting_refusals():
        state = Remote(url, _settings()).cancel(job)
        _out.print(f"The job is {state}.")


@cli.command("version")
def print_version() -> None:
    """Print the version."""
    _out.print(version("matchprior"))


@cli.command()
def serve(
    host: Annotated[str, typer.Option(help="The address to listen on.")] = "127.0.0.1",
    port: Annotated[int, typer.Option(min=0, max=65535, help="The port to listen on.")] = 8000,
    without_key: Annotated[
        bool, typer.Option("--without-key", help="Allow other machines in with no API key.")
    ] = False,
) -> None:
    """Start the service."""
    from app.service import server

    with _reporting_refusals():
        server.serve(host, port, _settings(), without_key)

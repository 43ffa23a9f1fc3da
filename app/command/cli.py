"""The subcommands. JAX and the server are imported only by those that use them."""

from collections.abc import Iterator
from contextlib import contextmanager
from importlib.metadata import version
from pathlib import Path
from typing import Annotated, Any

import typer
from pydantic import ValidationError
from rich.console import Console

from app.catalogue import QUESTIONS, Question, examples
from app.client.remote import Remote
from app.command.asking import Asking
from app.command.destinations import Destinations
from app.command.edits import edited, read_edit
from app.command.request_files import read_named_files, read_request_file
from app.command.summary import pretty_request, print_evidence, print_notes
from app.formats import Format
from app.settings import Settings
from solvers.spec.errors import Refusal, quoted, suggestion
from solvers.spec.histfactory.request import has_workspace, translated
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


_File = Annotated[
    Path, typer.Argument(help="A JSON or YAML request, a pyhf workspace, or - to read JSON.")
]
_Edits = Annotated[
    list[str] | None,
    typer.Option("--set", help="Change a field, as in 'levels=[0.9, 0.95]'. null removes it."),
]
_Measurement = Annotated[str | None, typer.Option(help="Of a pyhf workspace.")]


def _read(file: Path, edits: list[str] | None, **options: str | None) -> tuple[Any, list[Path]]:
    document = read_request_file(file)
    places = {"measurement": ["model", "measurement"], "target": ["target"]}
    given = [(places[name], value) for name, value in options.items() if value is not None]
    for path, value in [*map(read_edit, edits or []), *given]:
        document = edited(document, path, value)
    return document, read_named_files(document, file)


def _add_command(question: Question) -> None:
    is_export, has_plot = question.name == "export", Format.PNG in question.forms
    suffixes = ".stan, .py or .json" if is_export else ".json, .csv or .npz"
    # Typer reads annotations lazily, so what varies goes in the defaults.
    output_option = typer.Option(None, "--output", "-o", help=f"Write a {suffixes} file.")
    plot_option = typer.Option(None, help="Draw a .png, .svg or .pdf file.", hidden=not has_plot)
    target_option = typer.Option(None, help="stan, pymc or numpyro.", hidden=not is_export)

    def command(
        file: _File,
        url: Annotated[str | None, typer.Option(help="Run on this server, not here.")] = None,
        as_json: Annotated[bool, typer.Option("--json", help="Print the whole answer.")] = False,
        output: Path | None = output_option,
        plot: Path | None = plot_option,
        edits: _Edits = None,
        measurement: _Measurement = None,
        target: str | None = target_option,
        job: Annotated[
            bool, typer.Option(help="Store the work, so that the same command resumes it.")
        ] = question.is_long,
    ) -> None:
        with _reporting_refusals():
            document, sources = _read(file, edits, measurement=measurement, target=target)
            document = question.completed(document, Format.PNG if plot else Format.JSON)
            request = validate(question.request, document)
            destinations = Destinations(output, plot, as_json, _out, _err)
            form = destinations.form_for(question, request, sources)
            asking = Asking(question, document, form, _settings(), _err)
            reply = asking.reply(request, url, job, needs_arrays=bool(plot))
            try:
                destinations.deliver(reply, request)
            except BrokenPipeError:
                raise  # the reader has seen enough, and Typer ends quietly
            except OSError as error:
                detail = (
                    f"Cannot write {error.filename or output or 'the answer'}: {error.strerror}."
                )
                raise Refusal("unwritable_file", detail) from None

    cli.command(question.name, help=question.summary)(command)


for _question in QUESTIONS:
    _add_command(_question)


@cli.command()
def translate(file: _File, edits: _Edits = None, measurement: _Measurement = None) -> None:
    """Print the ordinary request that a pyhf workspace becomes."""
    with _reporting_refusals():
        document, _ = _read(file, edits, measurement=measurement)
        if not has_workspace(document):
            raise Refusal("invalid_request", "This holds no pyhf workspace. Give one.", "/model")
        request, notes = translated(document, ["data"])
        _out.print(pretty_request(request))
        print_notes({"warnings": notes.warnings}, _err)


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

"""Get an answer, here or from a server, with a progress bar."""

import asyncio
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

from rich.console import Console
from rich.progress import Progress

from app.catalogue import Question
from app.client.remote import Remote, Show
from app.command.local_job import run_here
from app.command.replies import Reply, local_reply, stored_reply
from app.device import open_device
from app.formats import Format
from app.jobs.store import Job
from app.settings import Settings
from solvers.spec.requests import Request


@dataclass(frozen=True)
class Asking:
    question: Question
    document: Any
    form: Format
    settings: Settings
    notes: Console

    def reply(self, request: Request, url: str | None, as_job: bool, needs_arrays: bool) -> Reply:
        reply = self._reply(request, url, as_job)
        is_whole = self.form == Format.JSON or (self.question.is_long if as_job else not url)
        if is_whole or not needs_arrays:
            return reply
        whole = replace(self, form=Format.JSON)._reply(request, url, as_job)
        return reply._replace(document=whole.document)

    def _reply(self, request: Request, url: str | None, as_job: bool) -> Reply:
        remote = Remote(url, self.settings) if url else None
        with self._progress() as show:
            if as_job:
                return self._by_job(remote, show)
            if remote:
                return stored_reply(remote.ask(self.question, self.document, self.form), self.form)
            open_device(self.settings.device)
            from solvers.questions import ask

            return local_reply(ask(request, lambda i, n: show(i / n, None)), self.form)

    def _by_job(self, remote: Remote | None, show: Show) -> Reply:
        # A study is kept in every form, so it is one job whichever is wanted.
        asked = self.question, self.document, Format.JSON if self.question.is_long else self.form
        try:
            if remote:
                job = remote.start(*asked)
                self.notes.print(
                    f"Job {job} is on the server. To stop it, use `matchprior cancel`."
                )
                remote.wait(job, show)
                fetch: Callable[[Format], bytes] = partial(remote.result, job)
            else:
                fetch = asyncio.run(run_here(*asked, self.settings, show, self._announce))
        except KeyboardInterrupt:
            self.notes.print("Run the same command again to resume.")
            raise
        reply = stored_reply(fetch(self.form), self.form)
        if self.question.is_long and self.form != Format.JSON:  # a CSV holds no warnings
            return reply._replace(document=stored_reply(fetch(Format.JSON), Format.JSON).document)
        return reply

    def _announce(self, job: Job) -> None:
        if job.state == "done":
            self.notes.print("This is the stored answer to the same request.")
        elif job.chunks_done:
            self.notes.print(f"Resuming, with {job.chunks_done:,} of {job.chunks:,} chunks done.")

    @contextmanager
    def _progress(self) -> Iterator[Show]:
        terminal, told = Console(stderr=True), set[str | None]([None])
        with Progress(console=terminal, transient=True, disable=not terminal.is_terminal) as bar:
            task = bar.add_task("Solving", total=None)

            def show(share: float, obstacle: str | None) -> None:
                bar.update(task, completed=share, total=1 if share else None)
                if obstacle not in told:
                    told.add(obstacle)
                    self.notes.print(obstacle)

            yield show

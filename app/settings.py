"""Settings, read from environment variables that start with MATCHPRIOR_."""

import os
import re
from pathlib import Path
from typing import Annotated, Any, Literal

from platformdirs import user_state_path
from pydantic import (
    AfterValidator,
    BeforeValidator,
    Field,
    NonNegativeInt,
    PositiveFloat,
    PositiveInt,
    SecretStr,
)
from pydantic_settings import BaseSettings, NoDecode, SettingsConfigDict

Device = Literal["cpu", "gpu"]
_MOST_JOB_WORKERS = 8  # by default. Each holds its own compiled programs.


def _split_on_commas(value: Any) -> Any:
    return value.replace(",", " ").split() if isinstance(value, str) else value


def _require_usable(key: SecretStr) -> SecretStr:
    if not re.fullmatch(r"[!-~]{16,}", text := key.get_secret_value().strip()):
        raise ValueError("a key is 16 or more ASCII characters, as from `openssl rand -hex 24`")
    return SecretStr(text)


_Key = Annotated[SecretStr, AfterValidator(_require_usable)]


class Settings(BaseSettings):
    model_config = SettingsConfigDict(env_prefix="MATCHPRIOR_", frozen=True, env_ignore_empty=True)

    device: Device = "cpu"
    workers: PositiveInt = 2
    queue: NonNegativeInt = 32
    time_limit_s: PositiveFloat = 600
    memory_limit_mb: PositiveInt = 8192
    allowed_hosts: Annotated[list[str], NoDecode, BeforeValidator(_split_on_commas)] = []
    api_keys: Annotated[list[_Key], NoDecode, BeforeValidator(_split_on_commas)] = []
    api_key: _Key | None = None  # that the command sends

    job_workers: PositiveInt = min(os.process_cpu_count() or 1, _MOST_JOB_WORKERS)
    jobs: PositiveInt = 100
    chunk_time_limit_s: PositiveFloat = 3600
    state_dir: Annotated[Path, AfterValidator(Path.expanduser)] = user_state_path("matchprior")
    retention_days: float = Field(7, gt=0, le=36_500)
    dask_scheduler: str | None = None

"""Settings, read from environment variables that start with MATCHPRIOR_."""

from typing import Annotated, Any, Literal

from pydantic import BeforeValidator, NonNegativeInt, PositiveFloat, PositiveInt
from pydantic_settings import BaseSettings, NoDecode, SettingsConfigDict

Device = Literal["cpu", "gpu"]


def _split_on_commas(value: Any) -> Any:
    return value.replace(",", " ").split() if isinstance(value, str) else value


class Settings(BaseSettings):
    model_config = SettingsConfigDict(env_prefix="MATCHPRIOR_", frozen=True)

    device: Device = "cpu"
    workers: PositiveInt = 2
    queue: NonNegativeInt = 32
    time_limit_s: PositiveFloat = 600
    memory_limit_mb: PositiveInt = 8192
    allowed_hosts: Annotated[list[str], NoDecode, BeforeValidator(_split_on_commas)] = []

import subprocess
import sys
from pathlib import Path

import pytest

EXAMPLES = Path(__file__).parents[2] / "examples"


@pytest.mark.parametrize(
    ("arguments", "expected"),
    [
        (["-m", "app", "prior", EXAMPLES / "rate_ratio.yaml", "--url"], "log_prior at 10 point(s)"),
        ([EXAMPLES / "over_http.py"], "shape (100, 100, 100)"),
        ([EXAMPLES / "in_python.py"], "jeffreys: residual [0.23570226"),
    ],
)
def test_the_examples_run(service, arguments, expected):
    command = [sys.executable, *arguments, str(service.client.base_url)]
    assert expected in subprocess.check_output(command, text=True, timeout=200)

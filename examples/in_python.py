"""Use the solver with no server: `python examples/in_python.py`."""

from solvers.questions import ask
from solvers.spec.requests import CheckRequest

model = {"parameters": {"mu": {}, "sigma": {"lower": 0}}, "observations": ["x ~ normal(mu, sigma)"]}
for prior in ("jeffreys", "independence"):
    request = CheckRequest(
        model=model, interest="mu / sigma", prior=prior, points={"mu": [1, 2], "sigma": 2}
    )
    print(f"{prior}: residual {ask(request).residual.round(9)}")

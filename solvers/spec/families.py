"""What each family is called and what it takes. The formulas are in `solvers.model.families`."""

import enum

from pydantic import BaseModel


class Domain(enum.StrEnum):
    REAL = "a finite number"
    POSITIVE = "positive"
    NEGATIVE = "negative"
    PROBABILITY = "between 0 and 1"
    TRIALS = "a fixed whole number, 0 or more"


class FamilyInfo(BaseModel, frozen=True):
    name: str
    arguments: dict[str, Domain]
    support: str
    discrete: bool = False
    convention: str

    @property
    def signature(self) -> str:
        return f"{self.name}({', '.join(self.arguments)})"


FAMILIES = {
    family.name: family
    for family in [
        FamilyInfo(
            name="normal",
            arguments={"mu": Domain.REAL, "sigma": Domain.POSITIVE},
            support="the real line",
            convention="sigma is the standard deviation.",
        ),
        FamilyInfo(
            name="lognormal",
            arguments={"mu": Domain.REAL, "sigma": Domain.POSITIVE},
            support="x > 0",
            convention="log(x) is normal(mu, sigma).",
        ),
        FamilyInfo(
            name="exponential",
            arguments={"rate": Domain.POSITIVE},
            support="x >= 0",
            convention="The mean is 1 / rate.",
        ),
        FamilyInfo(
            name="gamma",
            arguments={"shape": Domain.POSITIVE, "rate": Domain.POSITIVE},
            support="x > 0",
            convention="The mean is shape / rate.",
        ),
        FamilyInfo(
            name="poisson",
            arguments={"lambda": Domain.POSITIVE},
            support="0, 1, 2, ...",
            discrete=True,
            convention="lambda is the mean.",
        ),
        FamilyInfo(
            name="binomial",
            arguments={"N": Domain.TRIALS, "p": Domain.PROBABILITY},
            support="0, 1, ..., N",
            discrete=True,
            convention="The number of successes in N trials.",
        ),
        FamilyInfo(
            name="bernoulli",
            arguments={"p": Domain.PROBABILITY},
            support="0, 1",
            discrete=True,
            convention="p is the probability of 1.",
        ),
    ]
}

"""Stated limits, each checked before the memory that it guards is allocated."""

from solvers.spec.errors import Refusal

BODY_BYTES = 64 * 2**20
KEYS = 5_000  # in one JSON object
NAME_CHARACTERS = 64
EXPRESSION_CHARACTERS = 100_000
EXPRESSION_DEPTH = 64
OPERATIONS = 20_000  # in all the expressions of one request
ARRAY_ELEMENTS = 5_000_000  # in one constant, or one intermediate value at one point
DECLARATIONS = 1_000  # each of: parameters, constants, definitions, observations
PARAMETERS = 2_500  # scalars, after vectors are counted out
SHARED_PARAMETERS = 250  # those outside the independent blocks
NORMAL_DIMENSIONS = 300
DENSITY_OPERATIONS = 300  # on the outcome, in one written density
DENSITY_ARGUMENTS = 15
MIXTURE_COMPONENTS = 8
GIVEN_INFORMATION_SIZE = 40
WORKING_NUMBERS = 200_000_000  # held at once for one point
BINS = 10_000  # in a workspace
WORKSPACE_CELLS = 200_000  # its bins times the samples of its fullest channel
FACTORS_BY_BIN = 8  # on one of its samples
COUNT = 10**12
POINTS = 20_000_000
AXES = 20
INTERESTS = 12
LEVELS = 100
SMALLEST_TAIL = 1e-12  # of a predictive level
SMALLEST_DATA_TAIL = 1e-8  # of a level for limits from data
POSTERIOR_PARAMETERS = 250
PRIORS = 12  # in one coverage study
TRUTHS = 1_000
REPLICATES = 10_000_000  # at each true value
SIMULATED_VALUES = 1_000_000  # in one data set
COVERAGE_CELLS = 30_000  # true values times priors times levels
SIMULATED_LIMITS = 500_000_000  # those cells times the replicates
LISTED_VALUES = 30_000_000  # in the data sets of an exact study, over all true values
DRAWS = 100_000
DRAWN_NUMBERS = 2_000_000
DENSITY_POINTS = 100_000
SMALLEST_REGION = 1e-4  # in probability. The edge of a smaller one is lost in rounding.
COMPONENTS = 3  # of a joint prediction region
CURL_PARAMETERS = 12  # beyond which the evidence leaves out the curl of h
RANK = 12  # of a criterion whose prior is carried from a surface
BRACKET_DEPTH = 3  # likewise
GROUPS = 32  # of a reference prior
NESTED_INTEGRALS = 3  # likewise, in all or in each independent block
NEW_COORDINATES = 250  # of a reparameterisation
TABULATED_PARAMETERS = 5  # of an exported table
EXPORTED_NUMBERS = 300_000  # likewise
EXPORTED_STEPS = 5_000  # of an exported formula
ANSWER_NUMBERS = 50_000_000


def require_within(amount: int, limit: int, what: str, remedy: str, pointer: str | None) -> None:
    if amount > limit:
        detail = f"Too many {what}: {amount:,}, and the limit is {limit:,}. {remedy}"
        raise Refusal("limit_exceeded", detail, pointer)

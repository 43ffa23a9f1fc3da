"""A prior as Stan's `functions` block."""

import json
import math
from collections.abc import Iterable, Iterator

from solvers.export.box import RIM
from solvers.export.listing import CROWDED, OUTSIDE, Argument, Listing, numbers
from solvers.export.patches import Patches
from solvers.export.steps import calls
from solvers.spec.fields import Floats

_FORMS = calls(pow="pow({}, {})", logistic="inv_logit({})", where="{} != 0 ? {} : {}")
_BASIS = """\
  row_vector matchprior_basis(real x, int count) {
    row_vector[count] terms;
    terms[1] = 1;
    terms[2] = x;
    for (k in 3:count) terms[k] = 2 * x * terms[k - 1] - terms[k - 2];
    return terms;
  }
"""


def stan_code(listing: Listing) -> str:
    arguments, box, patches = listing.arguments, listing.form.box, listing.form.patches
    # The prefix keeps a parameter's name clear of Stan's own.
    signature = ", ".join(f"{'vector' if a.size else 'real'} arg_{a.name}" for a in arguments)
    flat = f"vector[{listing.space.size}] theta = matchprior_flat({_names(arguments, 'arg_')});"
    lines, results = listing.form.formula.written(_FORMS, first_index=1)
    steps = [f"real {name} = {text};" for name, text in lines]
    value = f"""\
  vector matchprior_formula(vector theta) {{
{_indented([*steps, f"return [{', '.join(results)}]';"])}
  }}
"""
    outside = "matchprior_outside(theta, {}, {})".format(*map(_array, (box.low, box.high)))
    is_crowded = "matchprior_outside(theta, {}, {})".format(*map(_array, box.clear))
    is_lost, result = "!(abs(results[2]) <= 1)", "results[1]"
    if patches:
        value += _table(patches)
        is_lost, result = "matchprior_patch(results) == 0", "matchprior_series(results)"
        is_crowded += "\n        || matchprior_beside_a_hole(matchprior_formula(theta))"
    return f"""\
{listing.header("//", _usage(arguments))}functions {{
  vector matchprior_flat({signature}) {{
    vector[{listing.space.size}] theta;
{_indented(_placements(listing))}
    return theta;
  }}
  int matchprior_outside(vector theta, array[] real low, array[] real high) {{
    for (k in 1:size(theta)) if (!(theta[k] >= low[k] && theta[k] <= high[k])) return 1;
    return 0;
  }}
{value}  real matchprior_log_prior({signature}) {{
    {flat}
    if ({outside})
      reject("{OUTSIDE} ", theta);
    vector[{len(results)}] results = matchprior_formula(theta);
    if ({is_lost})
      reject("{OUTSIDE} ", theta);
    return {result};
  }}
  void matchprior_check_draw({signature}) {{
    {flat}
    if ({is_crowded})
      fatal_error("{CROWDED} ", theta);
  }}
}}
"""


def _table(patches: Patches) -> str:
    (count, *shape), size = patches.coefficients.shape, patches.cells.shape[-1]
    rest = math.prod(shape[:-1])
    tables = (
        f"if (patch == {k}) return to_matrix({_array(table)}, {shape[-1]}, {rest});"
        for k, table in enumerate(patches.coefficients, 1)
    )
    low, high = (
        f"to_matrix({_array(ends)}, {size}, {count})" for ends in patches.cells.swapaxes(0, 1)
    )
    return f"""\
  matrix matchprior_low() {{ return {low}; }}
  matrix matchprior_high() {{ return {high}; }}
  matrix matchprior_table(int patch) {{
{_indented(tables)}
    return rep_matrix(not_a_number(), {shape[-1]}, {rest});
  }}
  int matchprior_patch(vector unit) {{
    matrix[{size}, {count}] low = matchprior_low();
    matrix[{size}, {count}] high = matchprior_high();
    vector[{size}] at = fmin(fmax(unit, 0), 1);
    for (patch in 1:{count})
      if (min(at - low[:, patch]) >= 0 && max(at - high[:, patch]) <= 0) return patch;
    return 0;
  }}
  int matchprior_beside_a_hole(vector unit) {{
    int patch = matchprior_patch(unit);
    vector[{size}] rim = {RIM} * (matchprior_high()[:, patch] - matchprior_low()[:, patch]);
    for (k in 1:{size}) for (way in {{-1, 1}})
      if (matchprior_patch(unit + way * rim .* one_hot_vector({size}, k)) == 0) return 1;
    return 0;
  }}
{_BASIS}  real matchprior_series(vector unit) {{
    int patch = matchprior_patch(unit);
    vector[{size}] low = matchprior_low()[:, patch];
    vector[{size}] x = 2 * (unit - low) ./ (matchprior_high()[:, patch] - low) - 1;
{_indented(_sums(shape))}
  }}
"""


def _usage(arguments: list[Argument]) -> str:
    start = json.dumps({a.name: a.start for a in arguments})
    declarations = "\n".join(f"    {_declaration(a)}" for a in arguments)
    return f"""\
Begin your program with `#include` and this file's name. It needs Stan 2.35 or later. Then:
  parameters {{
{declarations}
  }}
  model {{
    target += matchprior_log_prior({_names(arguments)});
    // and your likelihood
  }}
  generated quantities {{
    matchprior_check_draw({_names(arguments)});
  }}
The first rejects a point outside the region. The second stops the run if a draw is at its
edge. Start the chains inside it, at
  {start}"""


def _declaration(argument: Argument) -> str:
    ends = {"lower": argument.lower, "upper": argument.upper}
    bounds = ", ".join(f"{side}={end!r}" for side, end in ends.items() if math.isfinite(end))
    bounds = f"<{bounds}>" * bool(bounds)
    kind = f"vector{bounds}[{argument.size}]" if argument.size else f"real{bounds}"
    return f"{kind} {argument.name};"


def _names(arguments: list[Argument], prefix: str = "") -> str:
    return ", ".join(prefix + argument.name for argument in arguments)


def _placements(listing: Listing) -> Iterator[str]:
    for argument in listing.arguments:
        rows = listing.space.places[argument.declared]
        place = f"{rows.start + 1}:{rows.stop}" if argument.size else rows.stop
        yield f"theta[{place}] = arg_{argument.name};"


def _sums(shape: list[int]) -> Iterator[str]:
    table = "matchprior_table(patch)"
    for axis in reversed(range(len(shape))):
        basis, rest = f"matchprior_basis(x[{axis + 1}], {shape[axis]})", math.prod(shape[:axis])
        yield f"row_vector[{rest}] sums{axis} = {basis} * {table};"
        table = f"to_matrix(sums{axis}, {shape[axis - 1]}, {rest // shape[axis - 1]})"
    yield "return sums0[1];"


def _array(values: Floats) -> str:
    text = numbers(values.flat, " " * 6, ("negative_infinity()", "positive_infinity()"))
    return f"{{\n{text}}}" if "\n" in text else f"{{{text.strip()}}}"


def _indented(lines: Iterable[str]) -> str:
    return "\n".join(f"    {line}" for line in lines)

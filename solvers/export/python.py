"""A prior as a module for PyMC or NumPyro. Its own names begin with _, as no argument does."""

from collections.abc import Iterable

from solvers.export.box import RIM
from solvers.export.listing import CROWDED, OUTSIDE, Listing, numbers
from solvers.export.steps import calls

_FORMS = calls(
    "_xp.",
    **{name: f"_xp.arc{name[1:]}({{}})" for name in ("asin", "acos", "atan")},
    **{name: f"_{name}({{}})" for name in ("erf", "erfc", "lgamma", "logistic")},
    pow="_xp.power({}, {})",
    where="_xp.where({}, {}, {})",
)
_GUARDS = """\
`parameters` declares them under this prior. A point outside the region has no density, and a
draw at its edge stops the run. `log_prior` is the bare function."""
_BY_FORMULA = """\
def _evaluate(theta):
    results = _formula(theta)
    is_exact = _xp.abs(results[1]) <= 1  # or rounding may pass the tolerance here
    return results[0], _within(theta, *_REGION) & is_exact, _within(theta, *_CLEAR)
"""
_BY_TABLE = f"""\
def _holding(unit):
    at = _xp.clip(unit, 0, 1)
    return _xp.all((at >= _CELLS[:, 0]) & (at <= _CELLS[:, 1]), axis=1)


def _evaluate(theta):
    unit = _formula(theta)
    holding = _holding(unit)
    cell, sums = (_xp.take(each, _xp.argmax(holding), axis=0) for each in (_CELLS, _TABLE))
    width, is_clear = cell[1] - cell[0], _within(theta, *_CLEAR)
    for axis, count in enumerate(_TABLE.shape[1:]):
        x = 2 * (unit[axis] - cell[0, axis]) / width[axis] - 1
        terms = [_xp.ones_like(x), x]
        while len(terms) < count:
            terms.append(2 * x * terms[-1] - terms[-2])
        sums = _xp.dot(_xp.stack(terms), sums.reshape((count, -1)))
        rim = {RIM} * width * _np.eye(_CELLS.shape[-1])[axis]
        is_clear = is_clear & _xp.any(_holding(unit + rim)) & _xp.any(_holding(unit - rim))
    return sums[0], _within(theta, *_REGION) & _xp.any(holding), is_clear
"""


def pymc_code(listing: Listing) -> str:
    names = _names(listing)
    usage = f"""\
  with pm.Model():
      {names} = prior.parameters()
      # and your likelihood
      draws = pm.sample(init="adapt_diag")  # no jitter, which could leave the region
{_GUARDS}"""
    return f"""\
{listing.header("#", usage)}
import numpy as _np
import pymc as _pm
import pytensor.tensor as _xp
from pymc.distributions.dist_math import check_parameters as _check_parameters
from pytensor.raise_op import CheckAndRaise as _CheckAndRaise
from pytensor.tensor import erf as _erf, erfc as _erfc, gammaln as _lgamma, sigmoid as _logistic

{_shared(listing)}
def log_prior({names}):
    _value, _is_inside, _ = _evaluate(_flat({names}))
    # PyMC turns this error into a log density of minus infinity inside a model.
    return _check_parameters(_value, _is_inside, msg=_OUTSIDE)


def parameters():
    values = []
    for name, (shape, *ends) in _DECLARED.items():
        ends = [end if _np.isfinite(end) else None for end in ends]
        bounds = None if ends == [None, None] else _pm.distributions.transforms.Interval(*ends)
        values.append(_pm.Flat(name, shape=shape, default_transform=bounds, initval=START[name]))
    _pm.Potential("matchprior", log_prior(*values))
    density, _, is_clear = _evaluate(_flat(*values))
    _pm.Deterministic("log_prior_value", _CheckAndRaise(ValueError, _CROWDED)(density, is_clear))
    return values if len(values) > 1 else values[0]
"""


def numpyro_code(listing: Listing) -> str:
    names = _names(listing)
    usage = f"""\
  def model():
      {names} = prior.parameters()
      # and your likelihood
  kernel = NUTS(model, init_strategy=init_to_value(values=prior.START))
{_GUARDS}
Importing this module turns on JAX's double precision."""
    return f'''\
{listing.header("#", usage)}
import jax as _jax
import jax.numpy as _xp
import numpy as _np
import numpyro as _numpyro
from jax.nn import sigmoid as _logistic
from jax.scipy.special import erf as _erf, erfc as _erfc, gammaln as _lgamma
from numpyro.distributions import ImproperUniform as _Flat, constraints as _constraints

_numpyro.enable_x64()

{_shared(listing)}
def log_prior({names}):
    """Outside the region it raises an error. Where JAX traces it, it gives NaN instead."""
    return _guarded(*_evaluate(_flat({names}))[:2])


def _guarded(value, is_inside):
    if not isinstance(is_inside, _jax.core.Tracer) and not is_inside:
        raise ValueError(_OUTSIDE)
    return value * _xp.where(is_inside, 1, _xp.nan)


def _checked(value, is_clear):
    if not _np.all(is_clear | _np.isnan(value)):
        raise ValueError(_CROWDED)
    return value


def _support(lower, upper):
    if _np.isfinite(lower) and _np.isfinite(upper):
        return _constraints.interval(lower, upper)
    if _np.isfinite(lower):
        return _constraints.greater_than(lower)
    return _constraints.less_than(upper) if _np.isfinite(upper) else _constraints.real


def parameters():
    values = [
        _numpyro.sample(name, _Flat(_support(*ends), (), shape))
        for name, (shape, *ends) in _DECLARED.items()
    ]
    _numpyro.factor("matchprior", value := log_prior(*values))
    # The gradient never uses this, so it runs only for the draws that are kept.
    value, is_clear = _jax.lax.stop_gradient(value), _evaluate(_flat(*values))[2]
    checked = _jax.pure_callback(_checked, value, value, is_clear, vmap_method="broadcast_all")
    _numpyro.deterministic("log_prior_value", checked)
    return values if len(values) > 1 else values[0]
'''


def _shared(listing: Listing) -> str:
    box, patches, arguments = listing.form.box, listing.form.patches, listing.arguments
    arrays = {"_CELLS": patches.cells, "_TABLE": patches.coefficients} if patches else {}
    table = "".join(f"{k} = {_array(a.flat)}.reshape{a.shape}\n" for k, a in arrays.items())
    lines, results = listing.form.formula.written(_FORMS, first_index=0)
    declared = "".join(
        f"    {a.name!r}: ({(a.size,) if a.size else ()}, *{_array([a.lower, a.upper])}),\n"
        for a in arguments
    )
    starts = "".join(f"    {a.name!r}: _np.array({a.start!r}),\n" for a in arguments)
    return f"""\
START = {{
{starts}}}
_DECLARED = {{
{declared}}}
_REGION = {_array(box.low.flat)}, {_array(box.high.flat)}
_CLEAR = {", ".join(_array(ends.flat) for ends in box.clear)}
_OUTSIDE = {OUTSIDE!r}
_CROWDED = {CROWDED!r}
{table}

def _flat(*values):
    parts = [_xp.atleast_1d(_xp.add(value, _np.zeros(()))) for value in values]
    return _xp.concatenate(parts).reshape(({listing.space.size},))


def _within(theta, low, high):
    return _xp.all((theta >= low) & (theta <= high))


def _formula(theta):
{"".join(f"    {name} = {text}\n" for name, text in lines)}\
    return _xp.stack([_xp.add(result, _np.zeros(())) for result in [{", ".join(results)}]])


{_BY_TABLE if patches else _BY_FORMULA}
"""


def _names(listing: Listing) -> str:
    return ", ".join(argument.name for argument in listing.arguments)


def _array(values: Iterable[float]) -> str:
    text = numbers(values, " " * 4, ("-_np.inf", "_np.inf"))
    return f"_np.array([\n{text}\n])" if "\n" in text else f"_np.array([{text.strip()}])"

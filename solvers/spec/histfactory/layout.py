"""A workspace's channels laid end to end, with every use of each modifier."""

from collections import Counter, defaultdict
from collections.abc import Iterable
from typing import NamedTuple

import numpy as np

from solvers.spec import limits
from solvers.spec.errors import Refusal, listed, pointer_to, quoted
from solvers.spec.fields import Floats
from solvers.spec.histfactory.workspace import BinErrors, Histosys, Modifier, Sample, Workspace

ROOT = pointer_to("model", "histfactory")


def fault(detail: str, pointer: str) -> Refusal:
    return Refusal("invalid_workspace", detail, pointer)


def require_distinct(names: Iterable[str], what: str, pointer: str) -> None:
    for name, count in Counter(names).most_common(1):
        if count > 1:
            raise fault(f"{count} {what} are named {quoted(name)}. Keep one.", pointer)


class Use(NamedTuple):
    """A modifier on one sample of one channel."""

    modifier: Modifier
    channel: str
    row: int  # the sample's place in its channel
    bins: np.ndarray
    pointer: str


class Layout:
    """Matrices have a row for each sample of the fullest channel, and a column for each bin."""

    def __init__(self, workspace: Workspace) -> None:
        channels = workspace.channels
        require_distinct((c.name for c in channels), "channels", f"{ROOT}/channels")
        lengths = [len(channel.samples[0].data) for channel in channels]
        shape = max(len(channel.samples) for channel in channels), sum(lengths)
        limits.require_within(shape[1], limits.BINS, "bins", "Merge some.", ROOT)
        cells, what = shape[0] * shape[1], "samples × bins"
        limits.require_within(cells, limits.WORKSPACE_CELLS, what, "Merge some.", ROOT)

        self.nominal, self.is_filled = np.zeros(shape), np.zeros(shape, dtype=bool)
        self.uses: dict[str, list[Use]] = defaultdict(list)
        self.labels: list[str] = []
        for position, (channel, length) in enumerate(zip(channels, lengths, strict=True)):
            bins, pointer = len(self.labels) + np.arange(length), f"{ROOT}/channels/{position}"
            self.labels += [f"bin {k} of {quoted(channel.name)}" for k in range(length)]
            require_distinct((s.name for s in channel.samples), "samples", f"{pointer}/samples")
            for row, sample in enumerate(channel.samples):
                self._add(sample, channel.name, row, bins, f"{pointer}/samples/{row}")
        self.observed = self._observed(workspace, lengths)
        self.is_kept = np.asarray(self.is_filled.any(axis=0))
        if not self.is_kept.any():
            raise fault("Every sample is empty. Give their expected counts.", f"{ROOT}/channels")
        for place in np.flatnonzero(~self.is_kept & (self.observed > 0)):
            detail = (
                f"No sample expects an event in {self.labels[place]}, and some were seen, so the "
                "likelihood is zero. Add their source, or merge the bin."
            )
            raise fault(detail, f"{ROOT}/observations")

    def _add(self, sample: Sample, channel: str, row: int, bins: np.ndarray, pointer: str) -> None:
        nominal = _of_length(sample.data, len(bins), f"{pointer}/data")
        self.nominal[row, bins], self.is_filled[row, bins] = nominal, nominal != 0
        keys = (f"{modifier.type}/{modifier.name}" for modifier in sample.modifiers)
        require_distinct(keys, "modifiers of this sample", f"{pointer}/modifiers")
        for position, modifier in enumerate(sample.modifiers):
            own = f"{pointer}/modifiers/{position}"
            if isinstance(modifier, BinErrors):
                _of_length(modifier.data, len(bins), f"{own}/data")
            if isinstance(modifier, Histosys):
                for side, shape in modifier.data:
                    shifted = _of_length(shape, len(bins), f"{own}/data/{side}")
                    self.is_filled[row, bins] |= shifted != 0
            self.uses[modifier.name].append(Use(modifier, channel, row, bins, own))

    @staticmethod
    def _observed(workspace: Workspace, lengths: list[int]) -> Floats:
        given, pointer, parts = workspace.observations, f"{ROOT}/observations", []
        require_distinct((counts.name for counts in given), "observations", pointer)
        places = {counts.name: position for position, counts in enumerate(given)}
        for channel, length in zip(workspace.channels, lengths, strict=True):
            if (position := places.get(channel.name)) is None:
                detail = f"The counts of {quoted(channel.name)} are missing. There are some for"
                raise fault(f"{detail} {listed(map(quoted, places))}.", pointer)
            parts.append(_of_length(given[position].data, length, f"{pointer}/{position}/data"))
            if (parts[-1] < 0).any():
                raise fault("A count is negative. Give 0 or more.", f"{pointer}/{position}/data")
        return np.concatenate(parts)


def _of_length(values: list[float], length: int, pointer: str) -> Floats:
    if len(values) != length:
        detail = f"This has {len(values)} value(s), and its channel has {length} bin(s)."
        raise fault(f"{detail} Give one for each.", pointer)
    return np.array(values)

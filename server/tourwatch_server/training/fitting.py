"""The weights of both networks from the samples of many sequences, and the weights that start the process."""

from collections.abc import Sequence
from enum import Enum, auto
from typing import NamedTuple

import numpy as np

from tourwatch_models.algorithms.hybrid import feature_planes
from tourwatch_models.algorithms.hybrid.classifier.cell_features import CELL_FEATURE_COUNT
from tourwatch_models.algorithms.hybrid.classifier.component_features import FEATURE_COUNT, FEATURE_NAMES
from tourwatch_models.algorithms.hybrid.classifier.components import CLASS_COUNT, ComponentClass
from tourwatch_models.algorithms.hybrid.classifier.network import Network, create_network
from tourwatch_models.algorithms.hybrid.classifier.weights import Weights
from tourwatch_models.types import Float32Array
from tourwatch_server.training.optimizer import FitOptions, fit_ensemble, fit_network
from tourwatch_server.training.patch_fitting import fit_patch_network
from tourwatch_server.training.samples import Samples, Table, concatenate_tables


class Source(Enum):
    GENERATED = auto()
    AUGMENTED = auto()
    FOOTAGE = auto()


class SequenceSamples(NamedTuple):
    source: Source
    scene: str  # the name of the footage in it; empty if there is none
    samples: Samples


CELL_OPTIONS = FitOptions((20, 12), step_count=14_000, batch_size=512, learning_rate=0.01, weight_decay=0.01)
COMPONENT_OPTIONS = FitOptions(
    (32, 16), step_count=12_000, batch_size=256, learning_rate=0.006, weight_decay=0.1, input_noise=0.15
)
PATCH_OPTIONS = FitOptions(
    (16, 32, 32), step_count=30_000, batch_size=64, learning_rate=0.003, weight_decay=0.1, input_noise=0.5
)
_ENSEMBLE_SIZE = 2
_SOURCE_WEIGHTS = {Source.GENERATED: 0.55, Source.AUGMENTED: 0.18, Source.FOOTAGE: 0.27}
_SEQUENCE_WEIGHT_EXPONENT = 0.35  # on a sequence's total, so that long or busy ones do not dominate
_MIN_POSITIVE_FRACTION = 0.25  # of a sequence's cells; rarer objects are weighted up, by at most a factor of 5


def fit_weights(sequences: Sequence[SequenceSamples], seed: int, *, has_patch_network: bool = True) -> Weights:
    sources = [sequence.source for sequence in sequences]
    cells = _balance_tables([_balance_classes(sequence.samples.cells) for sequence in sequences], sources)
    components = _balance_tables([sequence.samples.components for sequence in sequences], sources)
    return Weights(
        fit_network(cells, CELL_OPTIONS, seed),
        fit_ensemble(components, COMPONENT_OPTIONS, _ENSEMBLE_SIZE, seed),
        fit_patch_network(components, PATCH_OPTIONS, seed) if has_patch_network else None,
    )


def create_initial_weights() -> Weights:
    """Linear rules: a cell differs in edges or chroma, and an object's boundary gains more contrast than it loses."""
    cell, component = (
        np.zeros((CELL_FEATURE_COUNT + 1, 1), np.float32),
        np.zeros((FEATURE_COUNT + 1, CLASS_COUNT), np.float32),
    )
    cell[[feature_planes.CHROMA_SCORE, feature_planes.EDGE_SCORE, -1], 0] = 1.2, 1.5, -2.8
    component[FEATURE_NAMES.index("log_contrast_ratio"), [ComponentClass.OBJECT, ComponentClass.GHOST]] = 3, -3
    return Weights(_create_linear_network(cell), _create_linear_network(component))


def _create_linear_network(layer: Float32Array) -> Network:
    """An offset keeps the values positive through the two ReLU layers."""
    offset, count = 100, layer.shape[1]
    first, last = np.pad(layer, ((0, 0), (0, 8 - count))), np.eye(9, count, dtype=np.float32)
    first[-1] += offset
    last[-1] = -offset
    return create_network([first, np.eye(9, 8, dtype=np.float32), last])


def _balance_classes(table: Table) -> Table:
    targets = table.targets[:, 0]
    positive_fraction = (table.weights @ targets + 1e-3) / (table.weights.sum() + 1)
    factor = np.clip(_MIN_POSITIVE_FRACTION / positive_fraction, 1, 5)
    return table._replace(weights=table.weights * (1 + targets * np.float32(factor - 1)))


def _balance_tables(tables: list[Table], sources: list[Source]) -> Table:
    totals = np.array([table.weights.sum() + 1e-9 for table in tables])
    fractions = totals**_SEQUENCE_WEIGHT_EXPONENT
    for source, weight in _SOURCE_WEIGHTS.items():
        if (is_member := np.array([each is source for each in sources])).any():
            fractions[is_member] *= weight / fractions[is_member].sum()
    factors = (fractions / totals).tolist()
    return concatenate_tables(
        table._replace(weights=table.weights * factor) for table, factor in zip(tables, factors, strict=True)
    )

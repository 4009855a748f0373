"""The weights of the three networks: as trained and stored, and in the layouts of their kernels."""

from functools import cache
from pathlib import Path
from typing import NamedTuple

import numpy as np

from tourwatch_models.algorithms.hybrid.classifier.cell_network import FixedNetwork, quantize_cell_network
from tourwatch_models.algorithms.hybrid.classifier.network import Network, pad_units
from tourwatch_models.algorithms.hybrid.classifier.patch_network import PatchNetwork

WEIGHTS_PATH = Path(__file__).with_name("weights.npz")
_NO_PATCH_NETWORK = (np.zeros((0, 0), np.float32),) * 4


class Weights(NamedTuple):
    cell_network: Network  # from the features in cell_features.py to the log-odds that an object covers the cell
    component_network: Network  # from the features in component_features.py to the logits of ``ComponentClass``
    patch_network: PatchNetwork | None = None  # refines those logits where they are doubtful

    def save_npz(self, path: Path) -> None:
        networks = self._asdict().items()
        layers = {f"{name}_{index}": layer for name, network in networks for index, layer in enumerate(network or ())}
        np.savez(path, allow_pickle=False, **layers)


class KernelWeights(NamedTuple):
    cell_network: FixedNetwork
    component_network: Network  # with padded units
    patch_network: PatchNetwork  # likewise; its layers are empty if there is none

    @classmethod
    def from_weights(cls, weights: Weights) -> KernelWeights:
        padded = weights.component_network, weights.patch_network or _NO_PATCH_NETWORK
        return cls._make([quantize_cell_network(weights.cell_network), *(tuple(map(pad_units, n)) for n in padded)])


@cache
def load_weights(path: Path = WEIGHTS_PATH) -> Weights:
    with np.load(path) as arrays:
        return Weights(*(tuple(arrays[key] for key in arrays if key.startswith(name)) for name in Weights._fields))


@cache
def load_kernel_weights(path: Path = WEIGHTS_PATH) -> KernelWeights:
    return KernelWeights.from_weights(load_weights(path))

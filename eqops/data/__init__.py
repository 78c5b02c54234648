"""Simulation cases: files in and out, forces, pictures, generated problems and public data sets."""

from ._files import read, write
from ._problems import elastic_brackets, potential_flow
from ._sample import Cells, Sample

__all__ = ["Cells", "Sample", "elastic_brackets", "potential_flow", "read", "write"]

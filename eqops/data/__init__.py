"""Simulation cases: files in and out, forces, pictures, generated problems and public data sets."""

from ._datasets import AHMED_CONDITIONS, load_dataset
from ._diagnostics import open_edges, roughness
from ._errors import ReadError
from ._files import SUFFIXES, add_arrays, find_files, read, replacing, write
from ._forces import drag_coefficient, force, frontal_area, lift_coefficient, moment
from ._pictures import plot_comparison
from ._point_tables import read_cases
from ._problems import elastic_brackets, potential_flow
from ._refine import refine
from ._sample import Cells, Sample
from ._tables import read_table

__all__ = [
    "AHMED_CONDITIONS",
    "SUFFIXES",
    "Cells",
    "ReadError",
    "Sample",
    "add_arrays",
    "drag_coefficient",
    "elastic_brackets",
    "find_files",
    "force",
    "frontal_area",
    "lift_coefficient",
    "load_dataset",
    "moment",
    "open_edges",
    "plot_comparison",
    "potential_flow",
    "read",
    "read_cases",
    "read_table",
    "refine",
    "replacing",
    "roughness",
    "write",
]

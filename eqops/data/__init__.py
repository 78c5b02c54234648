"""Simulation cases: files in and out, forces, pictures, generated problems and public data sets."""

from ._sample import Sample
from .datasets._datasets import AHMED_CONDITIONS, load_dataset
from .formats._choice import Contents
from .formats._errors import ReadError
from .formats._files import add_arrays, contents, read, write, written_by_eqops
from .formats._finding import case_name, find_files, natural_order
from .formats._loaders import SUFFIXES
from .formats._replacing import clear_remnants, replacing
from .formats.tables._cases import CaseTable, read_cases
from .formats.tables._text import read_table
from .mesh._diagnostics import open_edges, roughness
from .mesh._fluid import fluid_side
from .mesh._forces import drag_coefficient, force, frontal_area, lift_coefficient, moment
from .mesh._geometry import Cells
from .mesh._refine import refine
from .mesh._rescale import rescaled
from .mesh._sensitivity import shape_sensitivity, smooth_peak
from .mesh._specks import without_specks
from .pictures._pictures import plot_comparison
from .problems._problems import elastic_brackets, potential_flow, solve_potential_flow
from .symmetry._broken import BrokenSymmetry, broken_symmetries

__all__ = [
    "AHMED_CONDITIONS",
    "SUFFIXES",
    "BrokenSymmetry",
    "CaseTable",
    "Cells",
    "Contents",
    "ReadError",
    "Sample",
    "add_arrays",
    "broken_symmetries",
    "case_name",
    "clear_remnants",
    "contents",
    "drag_coefficient",
    "elastic_brackets",
    "find_files",
    "fluid_side",
    "force",
    "frontal_area",
    "lift_coefficient",
    "load_dataset",
    "moment",
    "natural_order",
    "open_edges",
    "plot_comparison",
    "potential_flow",
    "read",
    "read_cases",
    "read_table",
    "refine",
    "replacing",
    "rescaled",
    "roughness",
    "shape_sensitivity",
    "smooth_peak",
    "solve_potential_flow",
    "without_specks",
    "write",
    "written_by_eqops",
]

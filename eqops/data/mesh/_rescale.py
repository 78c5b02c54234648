"""A sample in another unit of length."""

from dataclasses import replace
from math import inf

from .._sample import Sample


def rescaled(sample: Sample, factor: float) -> Sample:
    """The sample with its coordinates times ``factor``, and its weights and cell sizes to match.

    Fields and conditions keep their values. The stated unit of ``pos`` is dropped.

    Examples
    --------
    >>> in_mm = Sample.from_triangles([[0, 0, 0], [2000, 0, 0], [0, 3000, 0]], [[0, 1, 2]])
    >>> round(rescaled(in_mm, 0.001).weights.sum().item(), 6)
    3.0
    """
    from ...bases._weights import cloud_dimension

    if not 0 < factor < inf:
        raise ValueError(f"factor is {factor}, but must be positive, such as 0.001 from mm to m.")
    units = {name: unit for name, unit in sample.units.items() if name != "pos"}
    pos, cells = sample.pos * factor, sample.cells
    if cells is not None and (dimension := cells.dimension):
        cells = cells._replace(sizes=cells.sizes * factor**dimension)
    elif sample.faces is None and sample.normals is None and not sample.is_given("weights"):
        return replace(sample, pos=pos, units=units)
    else:
        dimension = 2 if sample.faces is not None else cloud_dimension(pos)
    weights = sample.weights * factor**dimension
    return replace(sample, pos=pos, weights=weights, cells=cells, units=units, _derived={})

"""One mesh from a file's tree of named parts."""

from collections.abc import Callable, Iterator, Sequence
from typing import Any, NamedTuple

from .._choice import Choice
from ._data_sets import DataSet, get_notes, join, text_of, vtk


class Part(NamedTuple):
    """A piece of mesh, with the names of the blocks that it lies in, the outermost first."""

    names: tuple[str, ...]
    load: Callable[[], DataSet]
    only_by_name: bool = False


def _assembly_names(assembly: Any) -> dict[int, list[str]]:
    """A collection names its data sets in a tree apart from them."""
    names: dict[int, list[str]] = {}
    for node in assembly.GetChildNodes(0, True) if assembly else ():
        label = assembly.GetAttributeOrDefault(node, "label", assembly.GetNodeName(node))
        for index in assembly.GetDataSetIndices(node, True):
            names.setdefault(index, []).append(text_of(label))
    return names


def leaves(tree: Any, names: tuple[str, ...] = ()) -> Iterator[Part]:
    """The parts of what a VTK reader returns."""
    if tree is None:
        return
    if tree.IsA("vtkDataSet"):
        yield Part(names, lambda: tree)
    elif tree.IsA("vtkPartitionedDataSet"):
        for i in range(tree.GetNumberOfPartitions()):
            yield from leaves(tree.GetPartition(i), names)
    else:
        kind = "Block" if tree.IsA("vtkMultiBlockDataSet") else "PartitionedDataSet"
        key = vtk("vtkCommonDataModel").vtkCompositeDataSet.NAME()
        assembled = _assembly_names(tree.GetDataAssembly() if kind != "Block" else None)
        for i in range(getattr(tree, f"GetNumberOf{kind}s")()):
            name = text_of(tree.GetMetaData(i).Get(key)).strip() if tree.HasMetaData(i) else ""
            inner = filter(None, [*assembled.get(i, ()), name])
            yield from leaves(getattr(tree, f"Get{kind}")(i), (*names, *inner))


def assemble(parts: Sequence[Part], choice: Choice) -> DataSet:
    """The chosen parts or, by default, all those of the highest dimension."""
    named: dict[str, list[int]] = {}
    for i, part in enumerate(parts):
        for name in dict.fromkeys(part.names):
            named.setdefault(name, []).append(i)
    chosen = sorted({i for members in choice.parts(named) for i in members})
    chosen = chosen or [i for i, part in enumerate(parts) if not part.only_by_name]
    meshes = [parts[i].load() for i in chosen]
    dimensions = [m.GetMaxSpatialDimension() if m.GetNumberOfCells() else 0 for m in meshes]
    highest = [mesh for mesh, d in zip(meshes, dimensions, strict=True) if d == max(dimensions)]
    # OpenFOAM's patches share their rims, and hold their values on faces.
    patches = all(get_notes(mesh).get("wound") for mesh in highest)
    bare = not any(mesh.GetPointData().GetNumberOfArrays() for mesh in highest)
    return join(highest, merge_points=patches and bare and len(highest) > 1)

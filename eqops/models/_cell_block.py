"""The arithmetic of :class:`Cellwise` on one block of cells, forward and backward.

The layers do little arithmetic, so their time goes to moving features. Here each component is one
row of cells, each result is written where the next stage reads it, gradients replace the values
that they no longer need, and tensor products skip the zeros of the Clebsch-Gordan tables.
"""

from collections import Counter
from itertools import product

import torch
from e3nn.o3 import Irreps
from torch import Tensor

from ..groups import clebsch_gordan
from ..nn import Quadratic

Named = dict[str, Tensor]
Sizes = dict[str, tuple[int, int]]  # the copies and the components of each irrep
Part = tuple[str, str, int, int]  # a stage, an irrep, a run of channels and a component
Sums = dict[Part, list[tuple[Part, Part, float]]]  # each part as a sum of products of two others


class Layout:
    """The sizes of the stages, and the terms of the tensor products and of their gradients."""

    def __init__(self, quadratic: Quadratic, gated: bool) -> None:
        factors, inputs = quadratic.factors.irreps_out, quadratic.mix.irreps_in
        self.gated, self.channels = gated, factors[0].mul // 2
        self.hidden, self.mixed = _sizes(quadratic.irreps_in), _sizes(quadratic.irreps_out)
        self.factors, self.inputs = _sizes(factors), _sizes(inputs)
        self.forward: Sums = {}
        self.backward: Sums = {
            ("slopes", name, side, i): []
            for name, (_, dim) in self.factors.items()
            for side, i in product(range(2), range(dim))
        }
        irreps = {str(ir): ir for _, ir in inputs}
        made: Counter[str] = Counter()
        for a, b, c in ((a, b, c) for a, b, results in quadratic._pairs for c in results):
            table = clebsch_gordan(irreps[a], irreps[b], irreps[c]) * irreps[c].dim ** 0.5
            for i, j, k in (table.abs() > 1e-12).nonzero().tolist():
                left, right = ("factors", a, 0, i), ("factors", b, 1, j)
                result, value = ("products", c, made[c], k), table[i, j, k].item()
                self.forward.setdefault(result, []).append((left, right, value))
                self.backward["slopes", a, 0, i].append((result, right, value))
                self.backward["slopes", b, 1, j].append((result, left, value))
            made[c] += 1


class CellBlock:
    """Room for blocks ``(channels, fields, cells)`` of the shape of ``like``.

    Each stage has a matrix ``(copies, components * cells)`` for each irrep. ``gain`` and ``shift``
    follow the norm, and ``weights`` are those of the later layers, named as in a ``Sequential``.
    """

    def __init__(
        self, layout: Layout, like: Tensor, gain: Tensor, shift: Tensor | None, weights: Named
    ) -> None:
        self.layout, self.gain, self.shift, self.weights = layout, gain, shift, weights
        self.unit, self.parts = like.new_empty(like.shape), dict[Part, Tensor]()
        self.factors, self.inputs = self._stage(layout.factors), self._stage(layout.inputs)
        self.slopes: Named = {}  # the gradients of the factors
        self.features, self.products = {}, {}
        for name, rows in self.inputs.items():
            copies = layout.hidden.get(name, (0, 0))[0]
            self.features[name], self.products[name] = rows[:copies], rows[copies:]
        self.fields = [self.features[name].view(-1, *like.shape[1:]) for name in layout.hidden]
        self._name_parts("factors", self.factors)
        self._name_parts("products", self.products)
        self.out = torch.empty_like(self.unit)
        self.outputs = self.mixed = self._stage(layout.hidden, self.out)
        if layout.gated:
            self.mixed, self.activated = self._stage(layout.mixed), self._stage(layout.hidden)
            gated = {name: size for name, size in layout.hidden.items() if name != "0e"}
            counts = [copies for copies, _ in gated.values()]
            self.scalars, self.gates = self.mixed["0e"].tensor_split(
                [len(self.mixed["0e"]) - sum(counts)]
            )
            self.gatings = [
                (self.mixed[name].view(*size, -1), gate, self.activated[name].view(*size, -1))
                for (name, size), gate in zip(
                    gated.items(), self.gates[:, None].split(counts), strict=True
                )
            ]

    def fill(self, x: Tensor, eps: float) -> None:
        """Compute all the values that the backward pass reads."""
        self.scale = torch.mul(x, x, out=self.unit).mean(0).add_(eps).rsqrt_()
        torch.mul(x, self.scale, out=self.unit)
        for field, unit, gain in self._by_irrep(self.unit, self.gain):
            torch.mul(unit, gain, out=field)
        if self.shift is not None:
            for field, shift in self._by_irrep(self.shift):
                field.add_(shift)
        self._linear("0.factors", self.features, self.factors)
        self._sum(self.layout.forward)
        self._linear("0.mix", self.inputs, self.mixed)
        if self.layout.gated:
            self.gates.sigmoid_()
            for mixed, gate, activated in self.gatings:
                torch.mul(mixed, gate, out=activated)
            if len(self.scalars):
                torch.ops.aten.gelu.out(self.scalars, out=self.activated["0e"])

    def output(self) -> Tensor:
        if self.layout.gated:
            self._linear("2", self.activated, self.outputs)
        return self.out

    def backward(
        self, grad: Tensor, out: Tensor, gain: Tensor, shift: Tensor | None, sums: Named
    ) -> None:
        """Write the input's gradient to ``out``, and add the other gradients to their sums."""
        aten = torch.ops.aten
        self.out.copy_(grad)
        if self.layout.gated:
            for name, weight in self._add_slopes("2", self.activated, self.outputs, sums):
                torch.mm(weight, self.outputs[name], out=self.activated[name])
            for mixed, gate, back in self.gatings:
                slope = mixed.mul_(back).sum(1, keepdim=True)
                torch.mul(back, gate, out=mixed)
                aten.sigmoid_backward.grad_input(slope, gate, grad_input=gate)
            if len(self.scalars):
                aten.gelu_backward.grad_input(
                    self.activated["0e"], self.scalars, grad_input=self.scalars
                )
        mixing = self._add_slopes("0.mix", self.inputs, self.mixed, sums)
        for name, weight in mixing:
            torch.mm(weight[len(self.features[name]) :], self.mixed[name], out=self.products[name])
        if not self.slopes:
            self.slopes = self._stage(self.layout.factors)
            self._name_parts("slopes", self.slopes)
        self._sum(self.layout.backward)
        for name, weight in self._add_slopes("0.factors", self.features, self.slopes, sums):
            torch.mm(weight, self.slopes[name], out=self.features[name])
        for name, weight in mixing:
            self.features[name].addmm_(weight[: len(self.features[name])], self.mixed[name])

        for back, unit, factor, spare, rows in self._by_irrep(self.unit, self.gain, self.out, out):
            torch.mul(back, unit, out=spare)
            torch.mul(back, factor, out=rows)
        if shift is not None:
            shift += torch.cat([back.sum(2, keepdim=True) for back in self.fields])
        gain += self.out.sum(2, keepdim=True)
        out.addcmul_(self.unit, self.out.mul_(self.gain).mean(0), value=-1).mul_(self.scale)

    def _stage(self, sizes: Sizes, room: Tensor | None = None) -> Named:
        counts = [copies * dim * self.unit[0].numel() for copies, dim in sizes.values()]
        room = self.unit.new_empty(sum(counts)) if room is None else room.view(-1)
        pieces = zip(sizes.items(), room.split_with_sizes(counts), strict=True)
        return {name: piece.view(copies, -1) for (name, (copies, _)), piece in pieces}

    def _name_parts(self, stage: str, matrices: Named) -> None:
        for name, matrix in matrices.items():
            dim = self.layout.inputs[name][1]
            runs = matrix.view(-1, self.layout.channels, dim, matrix.shape[1] // dim)
            for n, run in enumerate(runs.unbind()):
                self.parts.update({(stage, name, n, i): x for i, x in enumerate(run.unbind(1))})

    def _by_irrep(self, *tensors: Tensor) -> zip:
        widths = [len(field) for field in self.fields]
        return zip(self.fields, *(x.split_with_sizes(widths) for x in tensors), strict=True)

    def _sum(self, sums: Sums) -> None:
        parts, zero = self.parts, self.unit.new_zeros(())
        for key, terms in sums.items():
            total = zero if terms else parts[key].zero_()
            for a, b, value in terms:
                total = torch.addcmul(total, parts[a], parts[b], value=value, out=parts[key])

    def _linear(self, layer: str, x: Named, y: Named) -> None:
        for name, out in y.items():
            weight = self.weights[f"{layer}.weights.{name}"]
            if name == "0e" and f"{layer}.bias" in self.weights:
                torch.addmm(self.weights[f"{layer}.bias"][:, None], weight, x[name], out=out)
            else:
                torch.mm(weight, x[name], out=out)

    def _add_slopes(
        self, layer: str, x: Named, grad: Named, sums: Named
    ) -> list[tuple[str, Tensor]]:
        """Add to the gradients of a linear layer, and return its transposed weights."""
        if f"{layer}.bias" in sums:
            sums[f"{layer}.bias"] += grad["0e"].sum(1)
        for name, back in grad.items():
            sums[f"{layer}.weights.{name}"].addmm_(back, x[name].T)
        return [(name, self.weights[f"{layer}.weights.{name}"].T) for name in grad]


def _sizes(irreps: Irreps) -> Sizes:
    return {str(ir): (irreps.count(ir), ir.dim) for copies, ir in irreps if copies}

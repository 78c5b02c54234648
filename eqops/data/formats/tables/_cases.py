"""Tables with a row for each case."""

import os
from collections import Counter
from pathlib import Path

import numpy as np
from torch import Tensor

from ..._sample import as_tensor
from .._components import join_components, split_unit
from .._errors import Refusal, reading
from ._text import numeric_columns, read_table


class CaseTable(dict[str, tuple[dict[str, float], dict[str, Tensor]]]):
    """``{case: (conditions, directions)}``, with what else the table says.

    Attributes
    ----------
    label : str
        The title of the column that names the cases.
    units : dict of str
        The stated units, by condition or direction.
    text : dict
        ``{column: {case: text}}`` for the columns that do not hold numbers.
    """

    label: str
    units: dict[str, str]
    text: dict[str, dict[str, str]]

    def find(self, *names: str) -> str | None:
        """The row of the first of ``names`` that has one.

        Letter case counts only where it tells two rows apart.
        """
        for name in names:
            if name in self:
                return name
            alike = [case for case in self if case.casefold() == name.casefold()]
            if len(alike) > 1:
                raise ValueError(
                    f"The rows {alike[0]!r} and {alike[1]!r} both fit the case {name!r}. Spell its "
                    "row as the case is spelled."
                )
            if alike:
                return alike[0]
        return None


def read_cases(path: str | os.PathLike[str]) -> CaseTable:
    """Read a table with a row for each case: ``{case: (conditions, directions)}``.

    The column called case, file or name names the case. Without one the first column does, unless
    it holds a quantity and another is called run or id. Columns such as ``flow_x``, ``flow_y``,
    ``flow_z`` make a direction, and every other numeric column is a condition. An empty cell is
    NaN.

    Examples
    --------
    >>> _ = Path("cases.csv").write_text("case,speed [m/s],flow_x,flow_y,flow_z\\na,30,1,0,0")
    >>> read_cases("cases.csv")
    {'a': ({'speed': 30.0}, {'flow': tensor([1., 0., 0.], dtype=torch.float64)})}
    >>> read_cases("cases.csv").units
    {'speed': 'm/s'}
    """
    with reading(Path(path)):
        table = read_table(path, labels=True)
        cases = table.iloc[:, 0].tolist()
        if "" in cases:
            raise Refusal(f"Row {cases.index('') + 1} below the header names no case.")
        if repeated := [case for case, count in Counter(cases).items() if count > 1]:
            raise Refusal(f"The case {repeated[0]!r} has more than one row. Keep one.")
        columns = numeric_columns(table)
        arrays, units, _ = join_components(columns, table.attrs.get("units"), fields=False)
        if wide := [name for name, x in arrays.items() if x.shape[1:] not in ((), (3,))]:
            raise Refusal(f"The columns of {wide[0]!r} must be three, to make a direction.")
    rows = CaseTable()
    for row, case in enumerate(cases):
        rows[case] = (
            {name: float(x[row]) for name, x in arrays.items() if x.ndim == 1},
            {name: as_tensor(np.array(x[row])) for name, x in arrays.items() if x.ndim == 2},
        )
    rows.label, rows.units = table.columns[0], units
    rows.text = {
        split_unit(title)[0]: dict(zip(cases, table[title].fillna(""), strict=True))
        for title in table.columns[1:]
        if title not in columns
    }
    return rows

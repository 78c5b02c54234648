"""Delimited text tables, as solvers and spreadsheets save them."""

import csv
import io
import os
import re
from collections import Counter
from pathlib import Path
from typing import TYPE_CHECKING, Any

from eqops._extras import require

from ._errors import reading

if TYPE_CHECKING:
    from pandas import DataFrame

_SEPARATORS = "\t;|, "  # a comma or a space may also occur inside the cells of the others
_LINES_TO_INSPECT = 200
_NUMBER = re.compile(r"[-+]?(\d[\d.,]*|[.,]\d+)([eE][-+]?\d+)?")
_THOUSANDS = re.compile(r"-?[1-9]\d{0,2}[.,]\d{3}")
_UNIT = re.compile(r"(\[.*\]|\(.*\)|-)?")
_LABELS = ("case", "file", "filename", "file name", "name", "run", "id")
_DATA_SECTION = re.compile(r'^"?\[data\].*\n((?:(?!"?\[[a-z ]+\]"?[,;\t ]*$).*\n)*)', re.I | re.M)


def _cells(line: str, separator: str) -> list[str]:
    line = line.strip() if separator == " " else line
    return [c.strip() for c in next(csv.reader([line], delimiter=separator, skipinitialspace=True))]


def _separator(lines: list[str]) -> str:
    """The first separator that splits most of the lines which hold numbers."""
    lines = [line for line in lines[len(lines) // 2 :] if re.search(r"\d", line)] or lines
    for separator in _SEPARATORS:
        if 2 * sum(len(_cells(line, separator)) > 1 for line in lines) > len(lines):
            return separator
    raise ValueError("It is not a table with columns separated by commas, semicolons or tabs.")


def _header(rows: list[list[str]]) -> int:
    """The first row that names the columns. Titles above it have gaps, or another width."""
    filled = [{i for i, cell in enumerate(row) if cell} for row in rows]
    width = Counter(max(f, default=0) for f in filled[len(rows) // 2 :]).most_common(1)[0][0]
    for index, (row, named) in enumerate(zip(rows, filled, strict=True)):
        if len(named) > 1 and named >= set().union(*filled[index + 1 : index + 6]) - {0}:
            if not any(map(_NUMBER.fullmatch, row)):
                return index
            if max(named) == width and all(_NUMBER.fullmatch(row[i]) for i in named):
                break
    raise ValueError("No row names every column. Put a row of column names above the numbers.")


def _decimal(rows: list[list[str]], separator: str) -> str:
    numbers = [cell for row in rows for cell in row if _NUMBER.fullmatch(cell)]
    commas = [cell for cell in numbers if "," in cell]
    points = [cell for cell in numbers if "." in cell and "," not in cell]
    usual, unusual = (commas, points) if separator == ";" else (points, commas)
    if unusual and not usual and all(map(_THOUSANDS.fullmatch, unusual)):
        raise ValueError(
            f"The mark in {unusual[0]!r} could set off decimals or thousands. Save the table with "
            "commas between columns, decimal points and no thousands separator."
        )
    return "," if commas and (separator == ";" or not points) else "."


def _head(stream: io.StringIO) -> tuple[list[str], str, str]:
    """The column names, separator and decimal mark. Leaves the stream at the first values."""
    lines: list[str] = []
    ends = []
    while len(lines) < _LINES_TO_INSPECT and (line := stream.readline()):
        if line.strip():
            lines.append(line.rstrip("\n"))
            ends.append(stream.tell())
    if len(lines) < 2:
        raise ValueError("It needs a row of column names and at least one row of values.")
    separator = _separator(lines)
    rows = [_cells(line, separator) for line in lines]
    start = _header(rows)
    names = [name.lstrip("#% ") for name in rows[start]]
    if repeated := [name for name, count in Counter(names).items() if name and count > 1]:
        raise ValueError(f"Two columns are called {repeated[0]!r}. Rename one.")
    if start + 1 < len(rows) and all(map(_UNIT.fullmatch, rows[start + 1])):
        start += 1
    stream.seek(ends[start])
    return names, separator, _decimal(rows[start + 1 :], separator)


def _parse(text: str, labels: bool) -> "DataFrame":
    pandas = require("pandas", "train")
    text = re.sub(r"^[ \t,;|]+$", "", text, flags=re.M)
    stream = io.StringIO(text)
    names, separator, decimal = _head(stream)
    named = {i: name for i, name in enumerate(names) if name}
    last = text.rstrip("\n").rpartition("\n")[2]
    if len(_cells(last, separator)) <= max(named):
        raise ValueError(
            f"Its last row, {last[:60]!r}, has fewer values than there are columns, so the file "
            "is cut short or has a footer. Export it again, or delete that row."
        )
    lower = [name.lower() for name in names]
    label = lower.index(next(name for name in (*_LABELS, *lower) if name and name in lower))
    try:
        table = pandas.read_csv(
            stream,
            sep=r"\s+" if separator == " " else separator,
            decimal=decimal,
            header=None,
            skipinitialspace=True,
            low_memory=False,
            dtype={label: str} if labels else None,
            keep_default_na=not labels,
            na_values=[""],
        )
    except pandas.errors.EmptyDataError as error:
        raise ValueError("It has column names, but no row of values.") from error
    except pandas.errors.ParserError as error:
        detail = str(error).rpartition("error: ")[2].strip()
        raise ValueError(f"Its rows differ in length. Below the header: {detail}.") from error
    if table.drop(columns=[0, *named]).notna().any(axis=None):
        raise ValueError("A column has values but no name. Name it, or delete it.")
    columns = {names[label]: table[label].fillna("").str.strip()} if labels else {}
    for i, name in named.items():
        if name not in columns:
            columns[name] = _numbers_or_text(table[i].rename(name), decimal)
    return pandas.DataFrame(columns)


def _numbers_or_text(column: Any, decimal: str) -> Any:
    """Refuse a column that mixes the two, which would otherwise be taken for text."""
    if column.dtype.kind in "fiub":
        return column
    text = column.dropna().astype(str).str.strip()
    text = text[text != ""]
    mark = re.escape(decimal)
    plain = text.str.fullmatch(rf"[-+]?(\d+{mark}?\d*|{mark}\d+)([eE][-+]?\d+)?")
    if plain.all():
        return text.str.replace(decimal, ".").astype(float).reindex(column.index)
    if plain.any() or text.str.fullmatch(r"\W?[\d.,' \xa0\u202f]+%?").all():
        row = plain.idxmin()
        raise ValueError(
            f"The column {column.name!r} has {text[row]!r} in row {row + 1} below the header. "
            f"Write plain numbers, with {decimal!r} for decimals and no thousands separator."
        )
    return text.reindex(column.index)


def read_table(path: str | os.PathLike[str], *, labels: bool = False) -> "DataFrame":
    """Read a UTF-8 table with a header row into a pandas data frame.

    The separator, decimal commas, titles above the header, empty rows and Ansys's ``[Data]``
    sections are recognised. Each column is all numbers or all text; missing values are NaN. With
    ``labels``, the column called case, file, name, run or id (or else the first) comes first and is
    text, so that a case called ``007`` keeps its name.

    Examples
    --------
    >>> _ = Path("cases.csv").write_text("Tunnel runs\\n\\ncase;speed\\n007;1,5\\n")
    >>> read_table("cases.csv", labels=True).to_dict("records")
    [{'case': '007', 'speed': 1.5}]
    """
    with reading(Path(path)):
        try:
            text = Path(path).read_text(encoding="utf-8-sig") + "\n"
        except UnicodeDecodeError as error:
            raise ValueError("It is not UTF-8 text. Save it as 'CSV UTF-8'.") from error
        if "\0" in text:
            raise ValueError(
                "It holds zero bytes, so it is not UTF-8 text. Save it as 'CSV UTF-8'."
            )
        sections = _DATA_SECTION.findall(text) if "[data]" in text[: 2**16].lower() else []
        tables = [_parse(section, labels) for section in sections or [text]]
        if any(list(table) != list(tables[0]) for table in tables):
            raise ValueError("Its [Data] sections have different columns. Export them separately.")
        return require("pandas", "train").concat(tables, ignore_index=True)

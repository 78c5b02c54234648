"""Delimited text tables, as solvers and spreadsheets save them."""

import csv
import io
import os
import re
from collections import Counter
from pathlib import Path
from typing import TYPE_CHECKING, Any

from eqops._extras import require

from .._components import split_unit
from .._errors import Refusal, parsing

if TYPE_CHECKING:
    from pandas import DataFrame

_SEPARATORS = "\t;|, "  # a comma or a space may also occur inside the cells of the others
_LINES_TO_INSPECT = 200
_MOST_COLUMNS = 20_000
_NUMBER = re.compile(r"[-+]?(\d[\d.,]*|[.,]\d+)([eEdD][-+]?\d+)?")
_THOUSANDS = re.compile(r"-?[1-9]\d{0,2}[.,]\d{3}")
_COMMENT = re.compile(r'\n[ \t]*"?(?:#|%|//)(?:[-\s#%=*].*|[A-Za-z][^\d\n/!?]*)?(?=\n)')
_FIRST_COMMENT = r"\s*(#+|//|%(?=\s*[xX]\b|\s*Model\b))"  # a name may be "% chord"
_DATA_SECTION = re.compile(r'^"?\[data\].*\n((?:(?!"?\[[a-z ]+\]"?[,;\t ]*$).*\n)*+)', re.I | re.M)
# Between spaces, a unit and COMSOL's "@ t=1" belong to the name before them.
_SPACED_NAME = re.compile(r'"([^"]*)"|(\S+(?: ?\[[^\]]*\]| \(\S*\))?(?: @ (?:\S+[,;:] )*\S+)?)')
_SURE_LABELS = ("case", "file", "filename", "file name", "case name", "case id", "name")
_LABELS = ("run", "id")
_LIKE_A_LABEL = re.compile(
    r"(.* )?(case|file|name|run|id|design|sample|model|geometry|geo|shape|variant|mesh|part|body"
    r"|sim|simulation|job|folder|config|configuration|label|specimen)( (no|nr|number|point))?"
)


def _cells(line: str, separator: str) -> list[str]:
    if separator == " ":
        return [quoted or plain for quoted, plain in _SPACED_NAME.findall(line)]
    return [c.strip() for c in next(csv.reader([line], delimiter=separator, skipinitialspace=True))]


def _separator(lines: list[str]) -> str:
    """The first separator that splits most of the lines which hold numbers."""
    lines = [line for line in lines[len(lines) // 2 :] if re.search(r"\d", line)] or lines
    for separator in _SEPARATORS:
        if 2 * sum(len(_cells(line, separator)) > 1 for line in lines) > len(lines):
            return separator
    raise Refusal("It is not a table with columns separated by commas, semicolons or tabs.")


def _units(row: list[str]) -> list[str] | None:
    """The units, if that is all that the row holds."""
    words = [re.sub(r"^[\[(]\s*(.*?)\s*[\])]$", r"\1", cell) for cell in row]
    bare = [cell for cell, word in zip(row, words, strict=True) if cell and cell == word]
    bare = bare[1:] if re.fullmatch(r"(?i)units?", row[0] if row else "") else bare
    if all(split_unit(f"a ({cell})")[1] and not _NUMBER.fullmatch(cell) for cell in bare):
        return words
    return None


def _header(rows: list[list[str]], commented: int) -> int:
    """The row that names the columns. Titles above it have gaps, or another width."""
    filled = [{i for i, cell in enumerate(row) if cell} for row in rows]
    width = Counter(max(f, default=0) for f in filled[len(rows) // 2 :]).most_common(1)[0][0]
    below = rows[commented] if commented < len(rows) else []
    if commented and any(map(_NUMBER.fullmatch, below)):  # the names are in a comment
        for index in range(commented - 1, max(commented - 4, -1), -1):
            names = len(filled[index]) > 1 and max(filled[index]) == width
            if names and not _units(rows[index]) and not any(map(_NUMBER.fullmatch, rows[index])):
                return index
    for index, (row, named) in list(enumerate(zip(rows, filled, strict=True)))[commented:]:
        if len(named) > 1 and named >= set().union(*filled[index + 1 : index + 6]) - {0}:
            if not any(map(_NUMBER.fullmatch, row)):
                return index
            if max(named) == width and all(_NUMBER.fullmatch(row[i]) for i in named):
                break
    raise Refusal("No row names every column. Put a row of column names above the numbers.")


def _decimal(rows: list[list[str]], separator: str) -> str:
    numbers = [cell for row in rows for cell in row if _NUMBER.fullmatch(cell)]
    commas = [cell for cell in numbers if "," in cell]
    points = [cell for cell in numbers if "." in cell and "," not in cell]
    usual, unusual = (commas, points) if separator == ";" else (points, commas)
    if unusual and not usual and all(map(_THOUSANDS.fullmatch, unusual)):
        raise Refusal(
            f"The mark in {unusual[0]!r} could set off decimals or thousands. Save the table with "
            "commas between columns, decimal points and no thousands separator."
        )
    return "," if commas and (separator == ";" or not points) else "."


def _head(stream: io.StringIO) -> tuple[list[str], list[str], str, str]:
    """The names, units, separator and decimal mark. Leaves the stream at the first values."""
    lines: list[str] = []
    ends, commented = [], 0
    while len(lines) < commented + _LINES_TO_INSPECT and (line := stream.readline()):
        marker = re.match(r"\s*(#+|//|%)" if commented else _FIRST_COMMENT, line)
        if marker and commented == len(lines):
            line = line[marker.end() :]
            commented += bool(line.strip())
        if line.strip(" \t\n,;|"):
            lines.append(line.rstrip("\n"))
            ends.append(stream.tell())
        commented = min(commented, len(lines))
    if len(lines) < 2:
        raise Refusal("It needs a row of column names and at least one row of values.")
    if max(map(len, lines)) > 100 * _MOST_COLUMNS:
        raise Refusal(f"It has a line too long for a table of up to {_MOST_COLUMNS:,} columns.")
    separator = _separator(lines[commented:] or lines)
    lines = [line.replace("\t", " ") if separator == " " else line for line in lines]
    rows = [_cells(line, separator) for line in lines]
    start = _header(rows, commented)
    names = rows[start]
    if len(names) > _MOST_COLUMNS:
        raise Refusal(f"It has {len(names):,} columns, over the limit of {_MOST_COLUMNS:,}.")
    if repeated := [name for name, count in Counter(names).items() if name and count > 1]:
        raise Refusal(f"Two columns are called {repeated[0]!r}. Rename one.")
    below = lines[start + 1] if start + 2 < len(rows) else "0"
    cells = re.findall(r"\[.*?\]|\S+", below) if separator == " " else _cells(below, separator)
    units = _units(cells)
    start = max(start + bool(units), commented - 1)
    stream.seek(ends[start])
    return names, units or [], separator, _decimal(rows[start + 1 :], separator)


def _label(table: Any, named: dict[int, str]) -> int:
    """The column that names the cases."""
    titles = {re.sub(r"[\s_.#-]+", " ", name.lower()).strip(): i for i, name in named.items()}
    first = min(named)
    sure, likely = ([titles[t] for t in kind if t in titles] for kind in (_SURE_LABELS, _LABELS))
    if sure or not likely or first in likely:
        return sure[0] if sure else first
    own, other = (table[i].fillna("").str.strip() for i in (first, likely[0]))
    if not own.is_unique:
        return likely[0]
    words = own.str.fullmatch(r"[^\W\d]\S*").all() and other.str.isdigit().all()
    if words or _LIKE_A_LABEL.fullmatch(next(iter(titles))):
        return first
    if own.str.isdigit().all() and set(own) == set(other) and (own != other).any():
        raise Refusal(
            f"Either {named[first]!r} or {named[likely[0]]!r} could name the cases, and they give "
            "them different rows. Call the right column 'case'."
        )
    return likely[0]


def _parse(text: str, labels: bool) -> "DataFrame":
    pandas = require("pandas", "train")
    stream = io.StringIO(text)
    names, units, separator, decimal = _head(stream)
    body = _COMMENT.sub("", "\n" + stream.read())
    body = re.sub(r'\n[ \t,;|"]+(?=\n)', "", body)
    named = {i: name for i, name in enumerate(names) if name}
    last = body.rstrip("\n").rpartition("\n")[2]
    if last and len(_cells(last, separator)) <= max(named):
        raise Refusal(
            f"Its last row, {last[:60]!r}, has fewer values than there are columns, so the file "
            "is cut short or has a footer. Export it again, or delete that row."
        )
    try:
        table = pandas.read_csv(
            io.BytesIO(body.encode()),
            sep=r"\s+" if separator == " " else separator,
            decimal=decimal,
            header=None,
            skipinitialspace=True,
            low_memory=False,
            dtype=str if labels else None,
            keep_default_na=not labels,
            na_values=[""],
        )
    except pandas.errors.EmptyDataError as error:
        raise Refusal("It has column names, but no row of values.") from error
    except pandas.errors.ParserError as error:
        detail = str(error).rpartition("error: ")[2].strip()
        raise Refusal(f"Its rows differ in length. Below the header: {detail}.") from error
    if table.drop(columns=[0, *named]).notna().any(axis=None):
        raise Refusal("A column has values but no name. Name it, or delete it.")
    columns = {}
    if labels:
        label = _label(table, named)
        columns[names[label]] = table[label].fillna("").str.strip()
    for i, name in named.items():
        if name not in columns:
            columns[name] = _numbers_or_text(table[i].rename(name), decimal)
    table = pandas.DataFrame(columns)
    table.attrs["units"] = {name: unit for name, unit in zip(names, units, strict=False) if unit}
    return table


def _numbers_or_text(column: Any, decimal: str) -> Any:
    """Refuse a column that mixes the two, which would otherwise be taken for text."""
    if column.dtype.kind in "fiub":
        return column
    text = column.dropna().astype(str).str.strip()
    text = text[text != ""]
    if len(text) == len(column) and text.str.lower().isin(["true", "false"]).all():
        return text.str.lower() == "true"
    mark, numbers = re.escape(decimal), text.str.replace("\u2212", "-")
    plain = numbers.str.fullmatch(
        rf"[-+]?(([0-9]+{mark}?[0-9]*|{mark}[0-9]+)([eEdD][-+]?[0-9]+)?|(?i:nan|inf))"
    )
    if plain.all():
        numbers = numbers.str.replace(decimal, ".").str.replace("[dD]", "e", regex=True)
        whole = len(text) == len(column) and numbers.str.fullmatch(r"[-+]?[0-9]{1,18}").all()
        return numbers.astype(int if whole else float).reindex(column.index)
    if plain.any() or text.str.fullmatch(r"\W?[\d.,' \xa0\u202f]+%?").all():
        row = plain.idxmin()
        raise Refusal(
            f"The column {column.name!r} has {text[row]!r} in row {row + 1} below the header. "
            f"Write plain numbers, with {decimal!r} for decimals and no thousands separator."
        )
    return text.reindex(column.index)


def read_text(path: Path) -> str:
    try:
        text = path.read_text(encoding="utf-8-sig") + "\n"
    except UnicodeDecodeError as error:
        raise Refusal("It is not UTF-8 text. Save it as 'CSV UTF-8'.") from error
    if "\0" in text:
        raise Refusal("It holds zero bytes, so it is not UTF-8 text. Save it as 'CSV UTF-8'.")
    return text


def read_table(path: str | os.PathLike[str], *, labels: bool = False) -> "DataFrame":
    """Read a UTF-8 table with a header row into a pandas data frame.

    The separator, decimal commas, titles above the header, comments, empty rows and Ansys's
    ``[Data]`` sections are recognised. A row of units goes to ``attrs["units"]``. Each column is
    all numbers or all text; missing values are NaN. With ``labels``, the column that names the
    cases (see :func:`read_cases`) comes first and is text, so that ``007`` keeps its name.

    Examples
    --------
    >>> _ = Path("cases.csv").write_text("Tunnel runs\\n\\ncase;speed\\n007;1,5\\n")
    >>> read_table("cases.csv", labels=True).to_dict("records")
    [{'case': '007', 'speed': 1.5}]
    """
    with parsing(Path(path)):
        text = read_text(Path(path))
        sections = _DATA_SECTION.findall(text) if "[data]" in text[: 2**16].lower() else []
        tables = [_parse(section, labels) for section in sections or [text]]
        if any((list(t), t.attrs) != (list(tables[0]), tables[0].attrs) for t in tables):
            raise Refusal("Its [Data] sections have different columns. Export them separately.")
        return require("pandas", "train").concat(tables, ignore_index=True)


def numeric_columns(table: "DataFrame") -> dict[str, Any]:
    return {name: table[name].to_numpy() for name in table if table[name].dtype.kind in "fiub"}

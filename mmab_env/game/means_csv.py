"""Reads a table of means from a CSV file, as spreadsheets and pandas save it."""

import csv
import io
import itertools
import os
import re
from decimal import Decimal
from pathlib import Path
from typing import NamedTuple

import numpy as np

from mmab_env.game.means import MAX_MATRIX_SIZE
from mmab_env.support.array_types import FloatArray
from mmab_env.support.validation import InputError, make_argument_error, validate_size

MAX_FILE_BYTES = 32 * MAX_MATRIX_SIZE
# The comma is last, since it may be a decimal separator.
DELIMITERS = "\t;|,"
NUMBER = re.compile(r"([+-]?(?:\d+[.,]?\d*|[.,]\d+)(?:e[+-]?\d{1,3})?)\s*(%?)", re.IGNORECASE | re.ASCII)
ARM_LABEL = re.compile(r"(arm|channel)s?(?![a-z])", re.IGNORECASE)
PLAYER_LABEL = re.compile(r"(player|user)s?(?![a-z])", re.IGNORECASE)
# A damaged or missing number, which must not pass for a label.
INVALID_NUMBER = re.compile(r"n/?a|nan|null|none|-?inf(inity)?|#\D+[!?]|#.*/.*|[-?]+|\W*\d*[.,]\d.*", re.IGNORECASE)
SUMMARY_LABEL = re.compile(r"(total|sum|average|avg|mean|median|min|max)\W*", re.IGNORECASE)


class Row(NamedTuple):
    line: int
    cells: list[str]


def read_means_table(path: str | os.PathLike[str]) -> FloatArray:
    """Read means from a CSV file with a row for each player and a column for each arm.

    The file may have a title, a header row, columns of text and empty rows. Cells may be separated by commas,
    semicolons or tabs, and hold `0.25`, `0,25` or `25%`. A table whose labels name arms, or whose header names players,
    is transposed.

    Args:
        path: The file, with at most a million means.

    Returns:
        Shape (J, K), for `PlayerMeans`. A single row or column gives shape (K,), which is a value for `means` itself.

    Raises:
        InputError: If a cell is not a mean, or the file has two readings. The message names the line and the cell.

    Example:
        >>> import pathlib, tempfile
        >>> with tempfile.TemporaryDirectory() as directory:
        ...     path = pathlib.Path(directory, "means.csv")
        ...     _ = path.write_text("player;arm 1;arm 2\\nAda;0,9;50%\\nBo;0,2;0,7\\n")
        ...     read_means_table(path).tolist()
        [[0.9, 0.5], [0.2, 0.7]]
    """
    if not isinstance(path, str | os.PathLike):
        raise make_argument_error("path", "the path of a CSV file", path)
    file = Path(path).expanduser().absolute()
    try:
        validate_size("the size in bytes", file.stat().st_size, MAX_FILE_BYTES)
        # Labels are discarded, so their encoding does not matter.
        return _parse_table(file.read_text(encoding="utf-8-sig", errors="replace"))
    except (InputError, OSError, csv.Error) as error:
        raise InputError(f"cannot read means from {file}: {getattr(error, 'strerror', None) or error}") from None


def _parse_table(text: str) -> FloatArray:
    if "\0" in text:
        raise InputError("it is a workbook or UTF-16 text; save it as CSV in UTF-8")
    header, rows = _split_header(_read_rows(text))
    width = max(len(header), *(len(row.cells) for row in rows))
    validate_size("the number of cells", len(rows) * (width - 1), MAX_MATRIX_SIZE)
    rows = [Row(line, cells + [""] * (width - len(cells))) for line, cells in rows]
    columns = _select_mean_columns(header, rows)
    labels = [row.cells[0] for row in rows] if columns[0] else [""]
    arm_names = [header[column] for column in columns if column < len(header)] or [""]
    for index, names in enumerate([labels, arm_names]):
        if len(names) > 1 and SUMMARY_LABEL.fullmatch(names[-1]):
            raise InputError(
                f"the {('row', 'column')[index]} {names[-1]!r} may summarize the others; delete or rename it"
            )
    table = np.array([[_parse_mean(row, column) for column in columns] for row in rows])
    if 1 in table.shape:
        return table.ravel()
    return table.T if all(map(ARM_LABEL.match, labels)) or all(map(PLAYER_LABEL.match, arm_names)) else table


def _read_rows(text: str) -> list[Row]:
    """Return the rows that are not empty, without the empty columns."""
    for delimiter in filter(lambda delimiter: delimiter in text or delimiter == ",", DELIMITERS):
        reader = csv.reader(io.StringIO(text), delimiter=delimiter, skipinitialspace=True)
        rows = [Row(reader.line_num, [" ".join(cell.split()) for cell in cells]) for cells in reader]
        if any(len(row.cells) > 1 and any(map(NUMBER.fullmatch, row.cells)) for row in rows):
            break
    rows = [row for row in rows if any(row.cells)]
    if delimiter == "," and re.search(r"^0,0*[1-9]\d*$", text, re.MULTILINE) and not re.search(r"\d\.\d", text):
        raise InputError("a comma may separate arms or start a fraction; write decimal points, as in 0.9 or 0.0,1.0")
    used_columns = sorted({column for row in rows for column, cell in enumerate(row.cells) if cell})
    return [Row(line, [cells[column] for column in used_columns if column < len(cells)]) for line, cells in rows]


def _split_header(rows: list[Row]) -> tuple[list[str], list[Row]]:
    """Return the cells of the header, if there is one, and the rows of means."""
    start = next((index for index, row in enumerate(rows) if any(map(_is_mean, row.cells))), None)
    if start is None:
        raise InputError("no cell is a number from 0 to 1; write a percentage with its sign, as in 25%")
    line, cells = rows[start]
    numbers = list(itertools.dropwhile(lambda cell: not NUMBER.fullmatch(cell), cells))
    # The index of the first row, above the means, with several cells. Only titles may precede it.
    header_index = next((index for index in range(start) if sum(map(bool, rows[index].cells)) > 1), None)
    if header_index is None and len(numbers) > 1 and _is_index(numbers) and start + 1 < len(rows):
        if numbers == ["0", "1"] and cells[0]:
            raise InputError(f"line {line} may be a header or the means 0 and 1; name the arms, or write 0.0 and 1.0")
        header_index = start
    if header_index is None:
        return [], rows[start:]
    # A row of text that spans the table is a further line of the header. Any other row below it must hold means.
    for index in range(header_index + 1, start):
        if sum(map(bool, rows[index].cells)) >= len(numbers) and not any(map(NUMBER.fullmatch, rows[index].cells)):
            header_index = index
    return rows[header_index].cells, rows[header_index + 1 :]


def _select_mean_columns(header: list[str], rows: list[Row]) -> list[int]:
    """Return the indices of the columns that hold neither text nor row numbers."""
    columns = list(zip(*(row.cells for row in rows), strict=True))
    indices = [
        index
        for index, cells in enumerate(columns)
        if not any(cells) or any(NUMBER.fullmatch(cell) or INVALID_NUMBER.fullmatch(cell) for cell in cells)
    ]
    if not header or len(rows) == 1:  # text after the first mean is then more likely a mistake than a note
        indices = list(range(indices[0], len(columns)))
    return indices[1:] if len(indices) > 1 and indices[0] == 0 and _has_row_numbers(header, rows) else indices


def _has_row_numbers(header: list[str], rows: list[Row]) -> bool:
    first_column = [row.cells[0] for row in rows]
    if not _is_index(first_column) or (not header and len(rows) == 1):
        return False
    if len(rows) > 2 or first_column[-1] == "2":
        return True
    if header and re.sub(r"\d+", "0", header[0]) == re.sub(r"\d+", "0", header[1]):  # such as "arm 1" and "arm 2"
        return False
    if header and (not header[0] or PLAYER_LABEL.match(header[0]) or ARM_LABEL.fullmatch(header[0])):
        return True
    raise InputError(
        f"the first column ({', '.join(first_column)}) may hold row numbers or means; "
        "name it 'player' in a header, or write 0.0 and 1.0"
    )


def _is_index(cells: list[str]) -> bool:
    """Whether the cells count up from 0 or 1."""
    return any(cells == [str(index) for index in range(start, start + len(cells))] for start in (0, 1))


def _parse_number(cell: str) -> float | None:
    match = NUMBER.fullmatch(cell)
    # Decimal makes 7% equal to 0.07.
    return float(Decimal(match[1].replace(",", ".")).scaleb(-2 * len(match[2]))) if match else None


def _is_mean(cell: str) -> bool:
    return (value := _parse_number(cell)) is not None and 0 <= value <= 1


def _parse_mean(row: Row, column: int) -> float:
    cell = row.cells[column]
    if (value := _parse_number(cell)) is None or not 0 <= value <= 1:
        name = f"the cell in line {row.line}, column {column + 1}"
        raise make_argument_error(name, "a number from 0 to 1 or a percentage such as 25%", cell)
    return value

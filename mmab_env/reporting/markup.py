"""Formats a table as Markdown or LaTeX, with users' labels escaped."""

import re
from typing import NamedTuple

MARKDOWN_SPECIAL = re.compile(r"[\\`*\[\]<>|&~$]|(?<![^\W_])_|_(?![^\W_])")
LATEX_ESCAPES = str.maketrans(
    {character: "\\" + character for character in "#$%&_{}"}
    | {
        "\\": r"\textbackslash{}",
        "~": r"\textasciitilde{}",
        "^": r"\textasciicircum{}",
        "<": r"\textless{}",
        ">": r"\textgreater{}",
        "|": r"\textbar{}",
        '"': r"\texttt{\char34}",
        "`": r"\textasciigrave{}",
        # After `\\`, these would be parsed as its arguments.
        "[": "{[}",
        "*": "{*}",
        "±": r"$\pm$",
        "†": r"$\dagger$",
    }
)
SHRINK_TO_FIT = r"\resizebox{\ifdim\width>\linewidth\linewidth\else\width\fi}{!}{%"
LIGATURE = re.compile(r"([-',])(?=\1)")


class Table(NamedTuple):
    """A table of plain text.

    Attributes:
        columns: The headers, which may have several lines.
        sections: The rows under each heading. A heading may be empty.
        numeric_columns: The indices of the right-aligned columns.
        bold_cells: The row label and column index of each bold cell.
    """

    caption: str
    columns: list[str]
    sections: dict[str, list[list[str]]]
    numeric_columns: range
    bold_cells: frozenset[tuple[str, int]] = frozenset()


def escape_markdown(text: str) -> str:
    return MARKDOWN_SPECIAL.sub(r"\\\g<0>", text)


def escape_latex(text: str) -> str:
    return LIGATURE.sub(r"\1{}", text.translate(LATEX_ESCAPES))


def format_markdown_table(table: Table) -> str:
    rows = [
        [escape_markdown(name).replace("\n", "<br>") for name in table.columns],
        ["--:" if column in table.numeric_columns else "---" for column in range(len(table.columns))],
    ]
    for heading, section in table.sections.items():
        if heading:
            rows.append([f"*{escape_markdown(heading)}*", *[""] * (len(table.columns) - 1)])
        for row in section:
            cells = enumerate(map(escape_markdown, row))
            rows.append([f"**{cell}**" if (row[0], column) in table.bold_cells else cell for column, cell in cells])
    return "".join(f"| {' | '.join(row)} |\n" for row in rows) + f"\n{escape_markdown(table.caption)}\n"


def format_latex_table(table: Table) -> str:
    """The output needs the LaTeX packages booktabs and graphicx."""
    alignments = ["r" if column in table.numeric_columns else "l" for column in range(len(table.columns))]
    headers = [
        rf"\shortstack[{alignment}]{{{_stack_lines(name)}}}" if "\n" in name else escape_latex(name)
        for alignment, name in zip(alignments, table.columns, strict=True)
    ]
    lines = [r"\begin{table}", r"\centering", rf"\caption{{{escape_latex(table.caption)}}}"]
    lines += [SHRINK_TO_FIT, rf"\begin{{tabular}}{{{''.join(alignments)}}}", r"\toprule"]
    lines.append(" & ".join(headers) + r" \\")
    for heading, section in table.sections.items():
        lines.append(r"\midrule")
        if heading:
            lines.append(rf"\multicolumn{{{len(alignments)}}}{{l}}{{\emph{{{escape_latex(heading)}}}}} \\")
        for row in section:
            cells = enumerate(map(escape_latex, row))
            formatted_cells = [
                rf"\textbf{{{cell}}}" if (row[0], column) in table.bold_cells else cell for column, cell in cells
            ]
            lines.append(" & ".join(formatted_cells) + r" \\")
    return "\n".join([*lines, r"\bottomrule", r"\end{tabular}}", r"\end{table}", ""])


def _stack_lines(name: str) -> str:
    return r"\\".join(rf"\strut {escape_latex(line)}" for line in name.split("\n"))

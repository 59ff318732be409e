"""Tables of text for a terminal, Markdown and LaTeX. Whatever a cell holds stays text."""

import re
import textwrap
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

WIDTH = 100
WIDEST_HEADING = 22
GAP = 3

LATEX = str.maketrans(
    {character: f"\\{character}" for character in "&%$#_{}"}
    | {"\\": r"\textbackslash{}", "~": r"\textasciitilde{}", "^": r"\textasciicircum{}"}
    | {"<": "$<$", ">": "$>$", "|": "$|$", "±": r"$\pm$", "µ": r"\textmu{}", "†": r"\dag{}"}
    | {"–": "--", "[": "{[}", "*": "{*}"}
)


@dataclass(frozen=True)
class Table:
    """A table whose first column names the rows. The terminal shows only the `essential` ones."""

    title: str
    headings: Sequence[str]
    rows: Sequence[Sequence[str]]
    notes: Sequence[str] = ()
    essential: bool = True

    def text(self) -> str:
        """The table within `WIDTH` characters, in as many parts as that takes."""
        headings = [textwrap.wrap(_printable(h), WIDEST_HEADING) or [""] for h in self.headings]
        height = max(map(len, headings))
        columns = [
            [""] * (height - len(heading)) + heading + [_printable(row[i]) for row in self.rows]
            for i, heading in enumerate(headings)
        ]
        widths = [max(map(len, column)) for column in columns]
        lines = textwrap.wrap(_printable(self.title), WIDTH)
        for part in _parts(widths):
            body = [
                name.ljust(widths[0]) + "".join(columns[i][r].rjust(widths[i] + GAP) for i in part)
                for r, name in enumerate(columns[0])
            ]
            lines += [*body[:height], "-" * len(body[0]), *body[height:], ""]
        lines.pop()
        for note in self.notes:
            lines += textwrap.wrap(_printable(note), WIDTH, subsequent_indent="  ")
        return "\n".join(line.rstrip() for line in lines)

    def markdown(self) -> str:
        rows = [[_markdown(cell) for cell in row] for row in (self.headings, *self.rows)]
        rows.insert(1, ["---", *["--:"] * (len(self.headings) - 1)])
        body = "\n".join(f"| {' | '.join(row)} |" for row in rows)
        return "\n\n".join([f"### {_markdown(self.title)}", body, *map(_markdown, self.notes)])

    def latex(self) -> str:
        """A `table` environment, for a document that loads booktabs and graphicx."""
        heading, *rows = (
            " & ".join(map(_latex, row)) + r" \\" for row in (self.headings, *self.rows)
        )
        return "\n".join(
            [
                r"\begin{table}[htbp]",
                r"\centering",
                rf"\caption{{{_latex(' '.join([f'{self.title}.', *self.notes]))}}}",
                rf"\label{{tab:{'-'.join(re.findall('[a-z0-9]+', self.title.lower()))}}}",
                r"\resizebox{\ifdim\width>\linewidth\linewidth\else\width\fi}{!}{%",
                rf"\begin{{tabular}}{{l{'r' * (len(self.headings) - 1)}}}",
                *(r"\toprule", heading, r"\midrule", *rows, r"\bottomrule"),
                r"\end{tabular}}",
                r"\end{table}",
            ]
        )


def latex_document(tables: Sequence[Table]) -> str:
    """A whole document, from which each table can also be copied."""
    blocks = [r"\documentclass{article}", r"\usepackage{booktabs,graphicx}", r"\begin{document}"]
    for number, table in enumerate(tables, 1):
        # LaTeX can keep only so many tables waiting for a place.
        blocks += [table.latex(), r"\clearpage"] if number % 12 == 0 else [table.latex()]
    return "\n\n".join([*blocks, r"\end{document}"])


def _parts(widths: Sequence[int]) -> Iterator[list[int]]:
    part: list[int] = []
    for index in range(1, len(widths)):
        if part and widths[0] + sum(widths[i] + GAP for i in (*part, index)) > WIDTH:
            yield part
            part = []
        part.append(index)
    yield part


def _printable(text: str) -> str:
    return "".join(character if character.isprintable() else " " for character in text)


def _markdown(text: str) -> str:
    # An underscore inside a word is no emphasis, and names are easier to read without escapes.
    return re.sub(r"[\\`*\[\]<>|&~$#]|(?<![^\W_])_|_(?![^\W_])", r"\\\g<0>", _printable(text))


def _latex(text: str) -> str:
    return re.sub(r"(?<![\w.-])-(?=\d)", "$-$", _printable(text).translate(LATEX))

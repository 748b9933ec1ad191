"""Tables for the page. They are split to fit its printed width, and a phone shows a wide one's rows as cards."""

from collections.abc import Iterator, Mapping, Sequence

import pandas as pd
from markupsafe import Markup

from probestore.reports.cells import Marked, Score
from probestore.reports.formats.column_widths import Column, columns_of, count_keys, in_parts, text_of, without_shared
from probestore.reports.formats.key import Key, heading_of, metric_line
from probestore.reports.widths import ems

# In ems of the table's type. page.css chooses that so that these fit.
_ROOM, _ROOM_ON_A_PHONE = 64, 28
_GAP = 1
_SMALL = 0.85
_LEAST_FOR_TEXT = 11


def to_html(table: pd.DataFrame) -> Markup:
    columns = columns_of(table)
    key, metric, shared = Key.of(columns), metric_line(columns), list[str]()
    if sum(least for least, _ in map(_widths, columns)) > _ROOM:
        columns, shared = without_shared(columns)
    widths = list(map(_widths, columns))
    headings = [heading_of(column, metric) for column in columns]
    pieces = [Markup('<p class="metric">{}</p>').format(line) for line in (metric, "; ".join(shared)) if line]
    for part in in_parts(widths, count_keys(columns), _ROOM):
        is_wide = sum(widths[at][0] for at in part) > _ROOM_ON_A_PHONE
        pieces.append(_table({at: (headings[at], columns[at]) for at in part}, key, is_wide))
    return Markup("").join([*pieces, *_key(key)])


def _widths(column: Column) -> tuple[float, float]:
    """What follows a score may go under it."""
    of_heading = min(max(map(ems, column.heading.split()), default=0), _LEAST_FOR_TEXT)
    liked = max(map(ems, column.texts), default=0)
    if column.scores:
        details = (_SMALL * ems(detail) for score in column.scores for detail in score.details(True))
        least = max([*(ems(score.number(True)) + 1 for score in column.scores), *details])
    else:
        least = min(liked, _LEAST_FOR_TEXT)
    return max(least, of_heading) + _GAP, max(liked, of_heading) + _GAP


def _table(part: Mapping[int, tuple[str, Column]], key: Key, is_wide: bool) -> Markup:
    head = Markup("").join(Markup("<th>{}</th>").format(heading) for heading, _ in part.values())
    rows = zip(*([_cell(cell, key) for cell in column.cells] for _, column in part.values()), strict=True)
    body = Markup("").join(Markup("<tr>{}</tr>").format(Markup("").join(row)) for row in rows)
    frame = Markup('<table class="{}"><thead><tr>{}</tr></thead><tbody>{}</tbody></table>')
    return frame.format("wide" if is_wide else "", head, body)


def _cell(cell: object, key: Key) -> Markup:
    if isinstance(cell, Score):
        number = Markup("<b>{}</b>").format(cell.number(True)) if cell.extreme else cell.number(True)
        warning = "\n".join(notice.text for notice in cell.notices)
        mark = Markup('<sup title="{}">{}</sup>').format(warning, key.letters(cell)) if warning else ""
        details = Markup("").join(Markup(" <small>{}</small>").format(own) for own in cell.details(True))
        return Markup("<td>{}{}{}</td>").format(number, mark, details)
    if isinstance(cell, Marked):
        pieces = map(text_of, (cell.before, cell.part, cell.after))
        return Markup('<td dir="auto" class="long">{}<mark>{}</mark>{}</td>').format(*pieces)
    text = text_of(cell)
    opening = '<td dir="auto" class="long">' if ems(text) > _LEAST_FOR_TEXT else '<td dir="auto">'
    return Markup(opening + "{}</td>").format(text)


def _key(key: Key) -> Iterator[Markup]:
    notes: Sequence[str] = [
        *key.sentences(),
        *(Markup("<sup>{}</sup> {}.").format(letter, alike.text) for letter, alike in key.footnotes.items()),
    ]
    if notes:
        yield Markup('<p class="key">{}</p>').format(Markup(" ").join(notes))

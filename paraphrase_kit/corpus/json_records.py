"""JSON and JSON Lines, as the rows of a table."""

import json
import re
from collections.abc import Iterator
from typing import Any

from paraphrase_kit.corpus.columns import SENTENCE_END
from paraphrase_kit.corpus.delimited import Row
from paraphrase_kit.messages import UserError
from paraphrase_kit.reading import read_lines

MAX_JSON = 500_000_000  # characters in a line, which may be the whole file
NOT_SPACE = re.compile(r"\S")
Value = tuple[int, Any]  # a line number, and the JSON value that starts there


def json_values(path: str, member: str = "") -> list[Value]:
    """The values that follow one another in a file: one in JSON, and one a line in JSON Lines."""
    text = "\n".join(read_lines(path, MAX_JSON, member=member))
    decoder = json.JSONDecoder(parse_int=str, parse_float=str, strict=False)  # a number stays as it was written
    values = []
    line = 1
    start = end = 0
    while found := NOT_SPACE.search(text, end):
        line += text.count("\n", start, found.start())
        start = found.start()
        try:
            content, end = decoder.raw_decode(text, start)
        except json.JSONDecodeError as error:
            where = f"line {line}" if error.lineno == line else f"line {error.lineno}, in the value from line {line}"
            raise UserError(f"{path}, {where}: not valid JSON ({error.msg}). Mend it.") from None
        values.append((line, content))
    return values


def json_rows(values: list[Value], name: str) -> Iterator[Row]:
    """Each record as a row. The keys of all the objects are the header, as line 0."""
    if len(values) == 1:
        values = list(enumerate(json_records(values[0][1], name), 1))
    keys = list({key: None for _, record in values if isinstance(record, dict) for key, _ in fields(record)})
    if keys:
        yield 0, keys
    for line, record in values:
        cells = list(map(dict(fields(record)).get, keys)) if isinstance(record, dict) else record
        yield line, [json_cell(cell) for cell in (cells if isinstance(cells, list) else [cells])]


def json_records(document: Any, name: str) -> list[Any]:
    """The records of a file that is one JSON value: a list of them, which may stand under a key, or a single one."""
    parts = list(document.values()) if isinstance(document, dict) else [document]
    lists = [part for part in parts if isinstance(part, list)]
    has_records = any(isinstance(member, dict | list) for part in lists for member in part)
    if has_records and len(lists) == 1:
        return lists[0]
    is_other = has_records or all(isinstance(part, dict | list) for part in parts)
    if isinstance(document, dict) and (is_other or any(map(SENTENCE_END.search, document))):
        raise UserError(f"{name} isn't one list of records. Its keys are: {', '.join(document):.200}. Save a record "
                        'for each pair, as pandas does with to_json(orient="records").')
    return [document]


def fields(record: dict[str, Any], prefix: str = "") -> Iterator[tuple[str, Any]]:
    """{"Meta": {"label": 1}} has the field meta.label."""
    for key, value in record.items():
        name = prefix + key.lower()
        yield from fields(value, name + ".") if isinstance(value, dict) else [(name, value)]


def json_cell(value: Any) -> str:
    if isinstance(value, list):
        return json.dumps([member for member in value if isinstance(member, str)], ensure_ascii=False)
    return str(value) if isinstance(value, str | bool) else ""

"""JSON and JSON Lines, as the rows of a table."""

import json
import re
from collections.abc import Iterator
from itertools import chain
from typing import Any

from paraphrase_kit.corpus.columns import SOURCE, is_named, is_short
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
    objects = (flatten(record) for _, record in values if isinstance(record, dict))
    keys = list(dict.fromkeys(chain.from_iterable(objects)))
    if keys:
        yield 0, keys
    for line, record in values:
        if isinstance(record, dict):
            fields = flatten(record)
            yield line, [json_cell(fields.get(key)) for key in keys]
        elif isinstance(record, list):
            yield line, [json_cell(member) for member in record]
        else:
            yield line, [json_cell(record)]


def json_records(document: Any, name: str) -> list[Any]:
    """The records of a file that is one JSON value, in any of the ways that pandas and people arrange them."""
    if is_records(document):
        return document
    if not isinstance(document, dict) or not document:
        return [document]
    keys = list(document)
    values = list(document.values())
    if not any(map(is_short, keys)):  # {sentence: its paraphrases}
        return [[key, value] for key, value in document.items()]
    tables = [key for key in keys if is_records(document[key])]
    if len(tables) > 1:
        raise UserError(f"{name} holds several lists of records: {', '.join(tables[:10])}. Save one in a file alone.")
    if tables:  # {"version": 1, "data": [record, ...]}
        records = document[tables[0]]
        if isinstance(document.get("columns"), list) and all(isinstance(record, list) for record in records):
            return [dict(zip(map(str, document["columns"]), record, strict=False)) for record in records]
        return records
    if all(isinstance(value, list) for value in values):  # {column: [cell, ...]}
        if not any(" " in str(cell) for cells in values for cell in cells):  # one record, with lists of tokens
            return [document]
        if len(set(map(len, values))) > 1:
            raise UserError(f"{name}: the lists {', '.join(keys[:10])} differ in length, so they aren't columns.")
        return [dict(zip(keys, cells, strict=True)) for cells in zip(*values, strict=True)]
    if all(isinstance(value, dict) for value in values):
        rows = list(dict.fromkeys(chain.from_iterable(values)))
        if all(map(str.isdigit, rows)) or any(is_named(key, SOURCE) for key in keys):  # {column: {row: cell}}
            return [{key: document[key].get(row) for key in keys} for row in rows]
        return values  # {row: record}
    return [document]


def is_records(value: Any) -> bool:
    return isinstance(value, list) and any(isinstance(member, dict | list) for member in value)


def flatten(record: dict[str, Any], prefix: str = "") -> dict[str, Any]:
    """{"Meta": {"label": 1}} as {"meta.label": 1}."""
    fields = {}
    for key, value in record.items():
        if isinstance(value, dict):
            fields.update(flatten(value, f"{prefix}{key.lower()}."))
        else:
            fields[prefix + key.lower()] = value
    return fields


def json_cell(value: Any) -> str:
    if isinstance(value, list):
        return json.dumps([member for member in value if isinstance(member, str)], ensure_ascii=False)
    return str(value) if isinstance(value, str | bool) else ""

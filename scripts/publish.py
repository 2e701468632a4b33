"""Rewrite the generated tables of docs/results.md and results/README.md, from the records in results/."""

import re
import sys
from pathlib import Path

sys.path.insert(0, str(Path(__file__).resolve().parent.parent))

from paraphrase_kit.study.findings import Records, read_records, tables
from paraphrase_kit.writing import write_text


def fill(page: str, records: Records) -> str:
    """A page with what stands between <!-- NAME --> and <!-- end --> made anew."""
    def block(found: re.Match[str]) -> str:
        return f"<!-- {found[1]} -->\n{tables(found[1], records)}\n<!-- end -->"

    return re.sub(r"<!-- (\w+) -->\n.*?<!-- end -->", block, page, flags=re.S)


if __name__ == "__main__":
    published = read_records(Path("results"))
    for page in Path("docs/results.md"), Path("results/README.md"):
        write_text(page, fill(page.read_text("utf-8"), published))

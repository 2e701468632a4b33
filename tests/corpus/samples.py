"""What the tests of the readers share."""

import io
import zipfile

QUORA = "id\tqid1\tqid2\tquestion1\tquestion2\tis_duplicate\n"


def texts(corpus):
    return [pair[:2] for pair in corpus.pairs]


def zipped(files):
    buffer = io.BytesIO()
    with zipfile.ZipFile(buffer, "w") as archive:
        for name, text in files.items():
            archive.writestr(name, text)
    return buffer.getvalue()

"""A zip archive with other members, and with its RECORD right if it is a wheel."""

import base64
import copy
import csv
import hashlib
import io
import re
import zipfile
import zlib
from collections.abc import Mapping

from gfxflow.binary.compression import Reader
from gfxflow.errors import FormatError, UnsupportedError

_RECORD = re.compile(r"[^/]+\.dist-info/RECORD(\.jws|\.p7s)?")


def with_members(archive: memoryview, members: Mapping[str, bytes]) -> bytes:
    made = io.BytesIO()
    try:
        with zipfile.ZipFile(Reader(archive)) as old, zipfile.ZipFile(made, "w") as new:
            if len(set(names := old.namelist())) < len(names):
                raise UnsupportedError(
                    "a zip archive with two members of one name cannot be written"
                )
            new.comment = old.comment
            for member in old.infolist():
                data = members.get(member.filename) or old.read(member)
                if record := _RECORD.fullmatch(member.filename):
                    if record[1]:
                        raise UnsupportedError("a signed wheel cannot be written")
                    data = _record(data, members)
                new.writestr(copy.copy(member), data)
    except (zipfile.BadZipFile, zlib.error, csv.Error, UnicodeError, EOFError) as error:
        raise FormatError(f"the zip archive is damaged ({error})") from None
    except (NotImplementedError, RuntimeError) as error:
        raise UnsupportedError(f"the zip archive cannot be written ({error})") from None
    return made.getvalue()


def _record(record: bytes, members: Mapping[str, bytes]) -> bytes:
    made = io.StringIO()
    writer = csv.writer(made, lineterminator="\r\n" if b"\r\n" in record else "\n")
    for row in csv.reader(io.StringIO(record.decode(), newline="")):
        if row and (data := members.get(row[0])):
            digest = base64.urlsafe_b64encode(hashlib.sha256(data).digest()).rstrip(b"=")
            row = [row[0], f"sha256={digest.decode()}", str(len(data))]
        writer.writerow(row)
    return made.getvalue().encode()

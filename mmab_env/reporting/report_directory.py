"""Replaces the files of a report, and no other file in its directory."""

import hashlib
import json
import os
import re
from collections.abc import Iterable, Mapping
from contextlib import suppress
from pathlib import Path

from mmab_env.support.atomic_write import open_atomically
from mmab_env.support.validation import InputError

PAGE_NAME = "index.html"
COMBINED_TABLES_NAME = "tables/all.md"
# Maps the name of each file of the report to the digests of the contents that were written to it.
INDEX_NAME = ".mmab-report.json"
PAGE_SIGNATURE = '<meta name="generator" content="mmab report">'
FILE_NAME = r"(?:figures|tables)/[\w-]+\.\w+"
MAX_PATHS_LISTED = 5


def validate_overwrite(directory: Path, names: Iterable[str]) -> dict[str, str]:
    """Raise if writing `names` would overwrite a user's file. Return the digests of the unedited report files."""
    own_files = _find_own_files(directory)
    paths = [str(directory / name) for name in names if name not in own_files and os.path.lexists(directory / name)]
    if paths:
        listed = ", ".join(paths[:MAX_PATHS_LISTED]) + " and more" * (len(paths) > MAX_PATHS_LISTED)
        raise InputError(
            f"the report would overwrite {listed}, which no earlier report wrote or which changed since. "
            "Nothing was written. Move these files, or choose another output directory"
        )
    return own_files


def replace_report_files(directory: Path, contents: Mapping[str, bytes]) -> None:
    """Write `contents` by file name, and delete the files that only an earlier report has."""
    old_digests = validate_overwrite(directory, contents)
    new_digests = {name: hashlib.sha256(content).hexdigest() for name, content in contents.items()}
    # The index comes first and lists both versions, so that an interrupted call can be repeated.
    versions = old_digests, new_digests
    index = {name: [digests[name] for digests in versions if name in digests] for name in old_digests | new_digests}
    for name, content in {INDEX_NAME: json.dumps(index).encode(), **contents}.items():
        (directory / name).parent.mkdir(parents=True, exist_ok=True)
        with open_atomically(directory / name, "wb") as file:
            file.write(content)
    for name in old_digests.keys() - contents.keys():
        (directory / name).unlink()


def _find_own_files(directory: Path) -> dict[str, str]:
    if (directory / INDEX_NAME).exists():
        try:
            index = dict(json.loads((directory / INDEX_NAME).read_bytes()))
        except ValueError, TypeError:
            raise InputError(f"{directory / INDEX_NAME} is damaged; delete it") from None
        digests = _compute_digests(directory, filter(re.compile(f"{FILE_NAME}|{PAGE_NAME}").fullmatch, index))
        return {name: digest for name, digest in digests.items() if digest in index[name]}
    # Release 0.1.0 wrote no index, but its page links to its files.
    with suppress(OSError):
        page = (directory / PAGE_NAME).read_text(encoding="utf-8", errors="replace")
        if PAGE_SIGNATURE in page:
            linked_names = re.findall(f'href="({FILE_NAME})"', page)
            return _compute_digests(directory, [PAGE_NAME, COMBINED_TABLES_NAME, *linked_names])
    return {}


def _compute_digests(directory: Path, names: Iterable[str]) -> dict[str, str]:
    paths = {name: directory / name for name in names}
    return {name: hashlib.sha256(path.read_bytes()).hexdigest() for name, path in paths.items() if path.is_file()}

"""This module reads and changes git's config files with git itself, and knows which settings run no program."""

import asyncio
import re
import tempfile
from collections import defaultdict
from collections.abc import Mapping, Sequence
from pathlib import Path

from config.settings import Settings
from core.sandbox import untrusted_files
from core.workspace import git
from core.workspace.git import GitFailed

MAX_BYTES = 1024 * 1024
MAX_CHANGES = 50

Values = Mapping[str, Sequence[str]]
"""This maps each key to its values. Git gives a key's first and last part in lower case."""

_HARMLESS = re.compile(
    r"""(advice|color)\..+ | user\.(email|name|signingkey) | tag\.gpgsign | gc\.auto | rerere\.enabled
      | branch\..+\.(description|gh-merge-base|github-pr-[a-z-]+|merge|pushremote|rebase|remote|vscode-merge-base)
      | push\.(autosetupremote|default|followtags) | rebase\.(autosquash|autostash|updaterefs) | index\.sparse
      | fetch\.prune(tags)? | pull\.(ff|rebase) | commit\.(gpgsign|verbose) | init\.defaultbranch
      | merge\.(conflictstyle|ff) | diff\.(algorithm|renames) | lfs\.repositoryformatversion
      | core\.(autocrlf|bare|eol|filemode|ignorecase|logallrefupdates|longpaths|precomposeunicode|quotepath)
      | core\.(repositoryformatversion|safecrlf|sparsecheckout|sparsecheckoutcone|symlinks)
      | extensions\.(objectformat|partialclone|refstorage|relativeworktrees|worktreeconfig)
      | remote\.pushdefault
      | remote\..+\.(fetch|gh-resolved|mirror|partialclonefilter|promisor|prune|push|pushurl|tagopt|url)
      | submodule\.active | submodule\..+\.(active|branch|url)""",
    re.VERBOSE,
)
_HELPER = re.compile(r"-|[\w+.-]*::")  # An address that begins like this is an option, or names a program.
_parsed: dict[bytes, Values] = {b"": {}}
"""This is a cache, because every turn reads the same few files twice, and they rarely change."""


def harmless(key: str, value: str) -> bool:
    """Return whether a setting is known to run no program. Too many settings do run one to list those instead."""
    return bool(_HARMLESS.fullmatch(key)) and not _HELPER.match(value)


def read(path: Path) -> bytes:
    if len(data := untrusted_files.read(path, MAX_BYTES + 1)) > MAX_BYTES:
        raise GitFailed(f"{path.name} is larger than {MAX_BYTES} bytes")
    return data


async def load(settings: Settings, path: Path) -> Values:
    if (data := await asyncio.to_thread(read, path)) not in _parsed:
        values = defaultdict(list)
        listed = await git.run(settings, "config", "--file=-", "--no-includes", "--null", "--list", given=data)
        for entry in listed.split("\0")[:-1]:
            key, has_value, value = entry.partition("\n")
            values[key].append(value if has_value else "true")
        if len(_parsed) > 256 or sum(map(len, _parsed)) > 4 * MAX_BYTES:
            _parsed.clear()
        _parsed[data] = dict(values)
    return _parsed[data]


async def change(settings: Settings, path: Path, changes: Values) -> None:
    """Give these keys these values. Other keys and comments stay as they are."""
    if len(changes) > MAX_CHANGES or sum(map(len, changes.values())) > MAX_CHANGES:
        raise GitFailed(f"there are more than {MAX_CHANGES} changes")
    with tempfile.TemporaryDirectory(prefix="git-config-", dir=settings.data_dir) as private:
        (draft := Path(private, "config")).write_bytes(read(path))
        for key, values in changes.items():
            ran = await git.attempt(settings, "config", f"--file={draft}", "--unset-all", "--", key)
            if ran.code not in (0, 5):  # Exit code 5 means that the key was not set.
                raise GitFailed(ran.errors)
            for value in values:
                await git.run(settings, "config", f"--file={draft}", "--add", "--", key, value)
        untrusted_files.overwrite(path, await asyncio.to_thread(draft.read_bytes))

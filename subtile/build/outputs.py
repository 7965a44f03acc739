"""The files that users take from `out/`. They are made aside, and moved in only once all are ready."""

import itertools
import os
import shutil
import threading
from collections.abc import Callable, Iterable
from pathlib import Path

from subtile.base.user_files import digest_file, writing
from subtile.build.ledger import Ledger, Written
from subtile.build.storage import remove_empty_folders


class Outputs:
    """Files are named relative to `out/`, and found by the key of the step that makes them."""

    def __init__(self, out: Path, scratch: Path, ledger: Ledger) -> None:
        self._out, self._scratch, self._ledger = out, scratch, ledger
        self._names = {written.key: name for name, written in ledger.files.items()}
        self._staged: dict[str, tuple[Path, Written]] = {}
        self._seen_intact: set[str] = set()
        self._scratch_numbers = itertools.count()
        self._moving = threading.RLock()

    def find(self, key: str | None) -> tuple[str, Written] | None:
        """Find the file that has this key, if it is staged, or is in place and undamaged."""
        with self._moving:
            name = self._names.get(key, "") if key else ""
            if name in self._staged:
                return name, self._staged[name][1]
            is_there = name in self._ledger.files and self.is_intact(name)
            return (name, self._ledger.files[name]) if is_there else None

    def path(self, name: str) -> Path:
        return self._staged[name][0] if name in self._staged else self._out / name

    def look_again(self) -> None:
        """Until this is called, a file that was found intact is taken to stay so."""
        self._seen_intact.clear()

    def is_intact(self, name: str) -> bool:
        """Hash a file only if its status has changed: no program can set a ctime back."""
        if name in self._seen_intact:
            return True
        written = self._ledger.files[name]
        try:
            signature = _signature(f"{self._out}/{name}")
            if signature != written.signature:
                if digest_file(self._out / name) != written.digest:
                    return False
                self._ledger.files[name] = written._replace(signature=signature)
        except OSError:
            return False
        self._seen_intact.add(name)
        return True

    def scratch_file(self) -> Path:
        """Give a fresh path, on the same disk as the outputs."""
        with writing(self._scratch):
            self._scratch.mkdir(parents=True, exist_ok=True)
        return self._scratch / str(next(self._scratch_numbers))

    def stage(self, key: str, file: Path, name: Callable[[str], str], holds: dict[str, str]) -> None:
        """Take a finished scratch file. `name` is given its digest."""
        written = Written(key, digest_file(file), holds)
        with self._moving:
            self._staged[name(written.digest)] = file, written
            self._names[key] = name(written.digest)

    def publish(self, obsolete: Iterable[str], folders: tuple[str, ...]) -> None:
        """Code objects first, then the indexes that name them, then removals: each folder always loads."""
        with self._moving:
            self._move_in([name for name in self._staged if name.startswith(folders)])
            self.remove(obsolete)

    def _move_in(self, names: list[str]) -> None:
        files = self._ledger.files
        moves = {}
        for name in names:
            file, written = self._staged.pop(name)
            if name in files and files[name].digest == written.digest and self.is_intact(name):
                files[name] = written._replace(signature=files[name].signature)
            else:
                files[name], moves[name] = written, file
                self._seen_intact.discard(name)
        self._ledger.save()  # before any file appears, so that a killed build leaves none we do not know
        for name in sorted(moves, key=_publishing_order):
            path = self._out / name
            with writing(path):
                path.parent.mkdir(parents=True, exist_ok=True)
                moves[name].replace(path)
                files[name] = files[name]._replace(signature=_signature(path))

    def replace_file(self, name: str, made: Path) -> None:
        self._staged[name] = made, Written("", digest_file(made), {})
        self.publish((), (name,))

    def replace_folder(
        self, name: str, made: Path, holds: Callable[[str], dict[str, str]], keep: Callable[[str], bool]
    ) -> int:
        """Publish a scratch folder's files under `name`, in place of our earlier ones but those to `keep`."""
        files = {f"{name}/{path.relative_to(made)}": path for path in made.rglob("*") if path.is_file()}
        for file, path in files.items():
            self._staged[file] = path, Written("", digest_file(path), holds(file))
        earlier = [file for file in self._ledger.files if file.startswith(f"{name}/")]
        self.publish([file for file in earlier if file not in files and not keep(file)], (f"{name}/",))
        return len(files)

    def remove(self, names: Iterable[str]) -> None:
        for name in sorted(names, key=_publishing_order, reverse=True):
            path = self._out / name
            if not path.is_dir():
                path.unlink(missing_ok=True)
            remove_empty_folders(path.parent, self._out)
            self._ledger.files.pop(name, None)
            self._seen_intact.discard(name)

    def discard_scratch(self) -> None:
        shutil.rmtree(self._scratch, ignore_errors=True)


def _publishing_order(name: str) -> tuple[bool, bool]:
    """Put a file after those that it names: code objects, then indexes, then hipBLASLt's master."""
    return "TensileLibrary_lazy" in name, not name.endswith(".co")


def _signature(path: Path | str) -> tuple[int, ...]:
    status = os.stat(path)  # noqa: PTH116
    return status.st_size, status.st_mtime_ns, status.st_ctime_ns, status.st_ino

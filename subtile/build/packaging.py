"""The package stage: `subtile.release` fills a scratch folder, which we then publish as `out/dist`."""

import json
import re
import shutil
from collections.abc import Callable
from dataclasses import replace
from pathlib import Path

from subtile.base.errors import SubtileError
from subtile.base.user_files import writing
from subtile.build.manifest import Manifest
from subtile.build.options import Options
from subtile.build.session import Session
from subtile.build.stages import Stages
from subtile.build.storage import digest
from subtile.build.verification import Verification
from subtile.target import TARGETS

_TARGET_IN_NAME = re.compile(rf".*[-_]({'|'.join(TARGETS)})(?:[-_][0-9][^/]*|\.\w+)")


def package(stages: Stages, verification: Verification, verify: Callable[[Session], None]) -> list[str]:
    """Write `out/dist`, and return notes for the user. `verify` builds and verifies rocBLAS's kernels."""
    from subtile import release
    from subtile.build.rocblas import built_for_rocblas
    from subtile.index import read_index

    options, out, files = stages.session.options, stages.session.options.out_folder, stages.ledger.files
    if not stages.manifest.size:
        raise SubtileError("there is nothing to package: specs/ has no spec file")
    whole = stages.manifest
    if options.targets:  # the export's mapping file covers all targets. Planning the others is enough
        whole = Session(replace(options, targets=()), read_only=True).manifest
    contents = {target: _contents(whole, target) for target in whole.targets}
    notes, settings = [], package_settings(options)
    if "name" not in settings:
        settings["digest"] = digest(contents)[:8]
        notes.append(
            f"the packages are called subtile-{settings['digest']}, after their kernels. "
            'So that the next ones upgrade them, put name = "..." in package.toml'
        )
    others = [shard for shard in whole.shards if not options.includes(shard.target)]
    folder = stages.outputs.scratch_file()
    libraries = (read_index(out / "lib" / target, target) for target in stages.manifest.targets)
    with built_for_rocblas(libraries, options, verify) as rocblas, writing(out / "dist"):
        folder.mkdir()
        notes += release.package(
            out / "lib",
            folder,
            verdicts=verification.by_target(),
            fat=[out / "fat" / f"{library}.co" for library in stages.fat_libraries],
            toolchain=stages.session.toolchain.identity,
            project=options.project,
            other_shards=[[kernel.info.solution for kernel in shard.kernels] for shard in others],
            rocblas=rocblas,
            llvm=options.llvm,
            **settings,
        )
        if options.targets:
            _keep_others_reasons(stages, folder)

    def holds(name: str) -> dict[str, str]:
        if match := _TARGET_IN_NAME.fullmatch(name):
            return {match[1]: contents.get(match[1], "")}
        return contents if name.startswith(f"dist/{settings.get('name', 'subtile')}-fat-") else {}

    def is_kept(name: str) -> bool:
        match = _TARGET_IN_NAME.fullmatch(name)
        return bool(options.targets) and not (match and options.includes(match[1]))

    count = stages.outputs.replace_folder("dist", folder, holds, is_kept)
    held = (
        item for name, written in files.items() if name.startswith("dist/") for item in written.holds.items()
    )
    if stale := sorted({target for target, old in held if old != contents.get(target)}):
        notes.append(f"out/dist still has stale kernels for {', '.join(stale)}: package without --target")
    return [*notes, f"wrote {count} files in {out / 'dist'}"]


def package_settings(options: Options) -> dict[str, str]:
    """Give the settings in `package.toml`, with the flags laid over them. A mistake raises."""
    from subtile.release.settings import KEYS, read_settings, settings

    flags = {name: getattr(options, f"package_{name}") for name in KEYS}
    chosen = read_settings(options.project) | {name: flag for name, flag in flags.items() if flag is not None}
    settings(**chosen)
    return chosen


def package_inputs(options: Options) -> list[object]:
    """List what packages depend on besides the kernels."""
    from subtile.release.packages import NATIVE_FORMATS
    from subtile.release.settings import licence_files
    from subtile.toolchain.native import shipping_identity

    licences = [(name, path.read_bytes()) for name, path in licence_files(options.project).items()]
    tools = [shutil.which(each.tool) for each in NATIVE_FORMATS]
    return [package_settings(options), licences, tools, shipping_identity()]


def _contents(manifest: Manifest, target: str) -> str:
    return digest([(each.key, each.contents.listing) for each in manifest.shards if each.target == target])


def _keep_others_reasons(stages: Stages, folder: Path) -> None:
    """Add the other targets' rows to each export's list of the solutions that it lacks."""
    from subtile.release.tensile import NOT_EXPORTED_FILE

    for path in folder.rglob(NOT_EXPORTED_FILE):
        name = f"dist/{path.relative_to(folder)}"
        if name in stages.ledger.files and stages.outputs.is_intact(name):
            old, new = (json.loads(each.read_bytes()) for each in (stages.outputs.path(name), path))
            rows = [row for row in old if not stages.session.options.includes(row["target"])] + new
            path.write_text(json.dumps(sorted(rows, key=lambda row: row["target"]), indent=2) + "\n")

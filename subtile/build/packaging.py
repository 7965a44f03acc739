"""The package stage: `subtile.release` fills a scratch folder, which we then publish as `out/dist`."""

import re
import shutil
from dataclasses import replace
from typing import TYPE_CHECKING

from subtile.base.errors import SubtileError
from subtile.base.user_files import writing
from subtile.build.options import Options
from subtile.build.session import Session
from subtile.build.stages import Stages
from subtile.build.verification import Verification
from subtile.target import TARGETS

if TYPE_CHECKING:
    from subtile.contract.solution import Solution


def package(stages: Stages, verification: Verification) -> list[str]:
    """Returns notes for the user."""
    from subtile import release

    options, out = stages.session.options, stages.session.options.out_folder
    if not stages.manifest.size:
        raise SubtileError("there is nothing to package: specs/ has no spec file")
    folder = stages.outputs.scratch_file()
    with writing(out / "dist"):
        folder.mkdir()
        notes = release.package(
            out / "lib",
            folder,
            verdicts=verification.by_target(),
            fat=[out / "fat" / f"{library}.co" for library in stages.fat_libraries],
            toolchain=stages.session.toolchain.identity,
            project=options.project,
            other_shards=_other_shards(options),
            **package_settings(options),
        )

    def is_another_targets_package(name: str) -> bool:
        """The hipBLASLt export has files that all its targets share, so it is replaced whole."""
        others = (target for target in TARGETS if not stages.is_in_scope(target))
        return any(re.fullmatch(rf"dist/[^/]+-{target}[-_][0-9][^/]*", name) for target in others)

    count = stages.outputs.replace_folder("dist", folder, keep=is_another_targets_package)
    return [*notes, f"wrote {count} files in {out / 'dist'}"]


def package_settings(options: Options) -> dict[str, str | None]:
    names = ("name", "version", "prefix", "maintainer", "licence")
    return {name: getattr(options, f"package_{name}") for name in names}


def package_inputs(options: Options) -> list[object]:
    """List what packages depend on besides the kernels and the options."""
    from subtile.release.archives import NATIVE_FORMATS
    from subtile.release.settings import licence_files

    licences = [(name, path.read_bytes()) for name, path in licence_files(options.project).items()]
    return [licences, [shutil.which(each.tool) for each in NATIVE_FORMATS]]


def _other_shards(options: Options) -> list[list["Solution"]]:
    """The solutions in each code object of the targets that this run leaves out. Planning them is enough."""
    if not options.targets:
        return []
    with Session(replace(options, targets=()), read_only=True) as whole:
        shards = [shard for shard in whole.manifest.shards if shard.target not in options.targets]
        return [[kernel.info.solution for kernel in shard.kernels] for shard in shards]

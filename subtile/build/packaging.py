"""The package stage: `subtile.release` fills a scratch folder, which we then publish as `out/dist`."""

from subtile.base.errors import SubtileError
from subtile.build.stages import Stages
from subtile.build.storage import writing
from subtile.build.verification import Verification
from subtile.target import TARGETS


def package(stages: Stages, verification: Verification) -> list[str]:
    """Returns notes for the user."""
    from subtile import release

    options, out = stages.session.options, stages.session.options.out_folder
    if not stages.manifest.kernels:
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
            version=options.package_version,
        )

    def is_another_targets_package(name: str) -> bool:
        """The hipBLASLt export has files that all its targets share, so it is replaced whole."""
        others = (target for target in TARGETS if not stages.is_in_scope(target))
        return name.count("/") == 1 and any(target in name for target in others)

    count = stages.outputs.replace_folder("dist", folder, keep=is_another_targets_package)
    return [*notes, f"wrote {count} files in {out / 'dist'}"]

"""The stages that other packages do whole: each fills a scratch folder, which we then publish."""

from collections.abc import Callable
from pathlib import Path

from subtile.build.stages import Stages
from subtile.build.storage import writing
from subtile.build.verification import Verification
from subtile.target import TARGETS


def package(stages: Stages, verification: Verification) -> list[str]:
    """Write `out/dist`, and return notes for the user."""
    from subtile import release

    options, out = stages.session.options, stages.session.options.out_folder
    return _fill(
        stages,
        "dist",
        lambda folder: release.package(
            out / "lib",
            folder,
            verdicts=verification.by_target(),
            fat=[out / "fat" / f"{library}.co" for library in stages.fat_libraries],
            toolchain=stages.session.toolchain.identity,
            version=options.package_version,
        ),
    )


def _fill(stages: Stages, name: str, write: Callable[[Path], list[str]]) -> list[str]:
    destination, folder = stages.session.options.out_folder / name, stages.outputs.scratch_file()
    with writing(destination):
        folder.mkdir()
        notes = write(folder)
    others = [target for target in TARGETS if not stages.is_in_scope(target)]
    count = stages.outputs.replace_folder(name, folder, keep=lambda file: any(t in file for t in others))
    return [*notes, f"wrote {count} files in {destination}"]

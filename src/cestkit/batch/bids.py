"""The maps of a BIDS cohort, once more under the names and in the folders of BIDS derivatives.

BIDS has no suffix for CEST maps yet. Theirs is "cestmap", and the entity desc tells them apart.
"""

import json
import re
import shutil
from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path

from cestkit import __version__
from cestkit.batch.cohort import Member
from cestkit.batch.worker import Outcome
from cestkit.comparison.cohort import SUMMARY_FILES
from cestkit.data.errors import CestError
from cestkit.io.nifti import stored_shape
from cestkit.io.sidecar import sidecar_path
from cestkit.io.text import write_json
from cestkit.outputs.folder import OTHER_SPACES, PROVENANCE, read_provenance

DESCRIPTION, IGNORED = "dataset_description.json", ".bidsignore"
_BIDS_VERSION = "1.9.0"
_PATH = re.compile(r"(sub-[^\W_]+)/(ses-[^\W_]+/)?\w+/\1(_[a-z]+-[^\W_]+)*_[^\W_]+\.nii(\.gz)?", re.ASCII)
_FOLDERS_ABOVE_A_SCAN = 4  # data type, session, subject, data set
_SUFFIXES = {"mask": "mask", "tissue": "dseg"}
_TYPES_WITH_MASKS = ("anat", "dwi", "func")
_BIDS_TISSUES = {"gray matter": 1, "white matter": 2, "CSF": 3}


@dataclass(frozen=True)
class BidsScan:
    """`files` are the inputs of one member of the cohort, within the data set at `root`."""

    member: Member
    root: Path
    files: list[Path]

    @property
    def stem(self) -> Path:
        """Its folder, and the entities that all its inputs share: B1 levels differ in one, such as acq."""
        first, *others = (sidecar_path(file).stem.split("_")[:-1] for file in self.files)
        shared = [entity for entity in first if all(entity in other for other in others)]
        # The folders are those of the first input, and a name must repeat them.
        kept = [e for e in first if e in self.files[0].parts or (e in shared and not e.startswith("desc-"))]
        return self.files[0].with_name("_".join(kept))


def bids_scans(members: Sequence[Member]) -> list[BidsScan]:
    """The members whose inputs are named as BIDS wants, in a folder with a dataset_description.json."""
    scans = []
    for member in members:
        paths = [Path(source) for source in member.values.get("inputs", ())]
        above = paths[0].parents[:_FOLDERS_ABOVE_A_SCAN] if paths else ()
        root = next((folder for folder in above if (folder / DESCRIPTION).is_file()), None)
        if root and all(path.is_relative_to(root) for path in paths):
            files = [path.relative_to(root) for path in paths]
            if all(_PATH.fullmatch(file.as_posix()) for file in files):
                scans.append(BidsScan(member, root, files))
    return scans


def write_derivatives(stage: Path, output: Path, scans: Sequence[BidsScan], outcomes: Sequence[Outcome]) -> None:
    """Copy the maps of the scans that did not fail from their folders under `output`, and describe the data set."""
    failed = {outcome.name for outcome in outcomes if outcome.cause}
    stems = Counter(scan.stem for scan in scans)
    roots = dict.fromkeys(scan.root for scan in scans)
    links = {root: f"raw{number}" if number > 1 else "raw" for number, root in enumerate(roots, 1)}
    for scan in scans:
        if scan.member.name in failed:
            continue
        sources = [f"bids:{links[scan.root]}:{file.as_posix()}" for file in scan.files]
        for path, name in _maps(output / scan.member.folder):
            label = _label(name if stems[scan.stem] == 1 else f"{scan.member.name}_{name}")
            target = stage / f"{scan.stem}_desc-{label}_{_SUFFIXES.get(name, 'cestmap')}.nii.gz"
            if target.exists():
                raise CestError(f"Two maps would both be named {target.name}: rename the scan or pool of {name}.")
            target.parent.mkdir(parents=True, exist_ok=True)
            shutil.copyfile(path, target)
            write_json(sidecar_path(target), json.loads(sidecar_path(path).read_bytes()) | {"Sources": sources})
            if name == "tissue":
                sidecar_path(target).with_suffix(".tsv").write_text(_tissue_table(), encoding="utf-8")
    description = {
        "Name": "CEST maps",
        "BIDSVersion": _BIDS_VERSION,
        "DatasetType": "derivative",
        "GeneratedBy": [{"Name": "cestkit", "Version": __version__}],
        "DatasetLinks": {name: root.resolve().as_uri() for root, name in links.items()},
    }
    write_json(stage / DESCRIPTION, description)
    not_bids = [*(outcome.folder for outcome in outcomes), *SUMMARY_FILES, PROVENANCE]
    not_bids += sorted(
        {scan.stem.parent.as_posix() for scan in scans if scan.stem.parent.name not in _TYPES_WITH_MASKS}
    )
    lines = [*(f"/{name}" for name in not_bids), "*_cestmap.*"]  # the validator takes no folder with a final slash
    (stage / IGNORED).write_text("\n".join(lines) + "\n", encoding="utf-8")


def _tissue_table() -> str:
    """Without it, BIDS takes the labels for 1 gray matter, 2 white matter and 3 CSF."""
    from cestkit.segmentation.tissue import TISSUE_NAMES  # slow to import

    rows = [f"{index}\t{name}\t{_BIDS_TISSUES[name]}\n" for index, name in TISSUE_NAMES.items()]
    return "".join(["index\tname\tmapping\n", *rows])


def _maps(folder: Path) -> Iterator[tuple[Path, str]]:
    """Each 3-D image of a results folder that has a sidecar and the scan's grid, with its name there."""
    for file in read_provenance(folder)["files"]:
        path, name = folder / file, file.removesuffix(".nii.gz")
        if (
            name != file
            and not file.startswith(OTHER_SPACES)
            and sidecar_path(path).is_file()
            and len(stored_shape(path)) <= 3
        ):
            yield path, name


def _label(name: str) -> str:
    """Letters and digits alone: b1-0.6uT/ld_-3.5ppm becomes b10p6uTLdMinus3p5ppm."""
    first, *words = re.findall(r"[A-Za-z0-9]+", name.replace("_-", "_minus").replace(".", "p")) or ["map"]
    return first + "".join(word[0].upper() + word[1:] for word in words)

"""Loading the manifest and the signatures that a dataset's check has stored."""

from fundusgraph.core.errors import FormatError
from fundusgraph.data.check.inspection import load_signatures
from fundusgraph.data.check.overlap import Checked
from fundusgraph.data.manifest import Manifest
from fundusgraph.study.layout import Layout
from fundusgraph.study.specs import CHECK_VERSION, DatasetSpec, SplitProtocol


def signatures_name(dataset: DatasetSpec) -> str:
    """Return the name of the file in which the check stores a dataset's signatures."""
    return f"signatures-{'field' if dataset.fundus else 'frame'}-{CHECK_VERSION}.npz"


def load_checked(layout: Layout, dataset: DatasetSpec, protocol: SplitProtocol) -> Checked:
    """Load a dataset's manifest together with the signatures of all its photographs."""
    manifest = Manifest.load(layout.manifest(dataset))
    signatures = load_signatures(layout.check(dataset) / signatures_name(dataset))
    if any(manifest.checksums[image] not in signatures for image in manifest.images):
        # Without them, a search for copies would find none, and so pass.
        raise FormatError(
            f"{layout.check(dataset)} lacks the photographs' signatures. Run the workflow, which "
            "checks the dataset again."
        )
    return Checked(dataset.title, manifest, protocol, signatures)


def signatures_of(layout: Layout, dataset: DatasetSpec) -> dict[str, bytes]:
    """Load the signatures, by checksum, of a dataset or of the datasets that it is made from."""
    files = (layout.check(origin) / signatures_name(origin) for origin in dataset.origins)
    return {key: signature for file in files for key, signature in load_signatures(file).items()}

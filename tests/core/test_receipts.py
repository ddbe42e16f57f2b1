import shutil

import pytest

from fundusgraph.core.receipts import is_void, write_receipt


@pytest.mark.parametrize(
    "change",
    [
        shutil.rmtree,
        lambda folder: (folder / "a").unlink(),
        lambda folder: (folder / "a").write_text("longer"),
        lambda folder: (folder / "b").touch(),
    ],
)
def test_a_receipt_is_void_once_what_it_vouches_for_changes(tmp_path, change):
    folder, receipt = tmp_path / "result", tmp_path / "receipt.json"
    folder.mkdir()
    (folder / "a").write_text("1")
    write_receipt(receipt, [folder])
    (folder / ".DS_Store").touch()
    assert not is_void(receipt, [folder])
    change(folder)
    assert is_void(receipt, [folder])

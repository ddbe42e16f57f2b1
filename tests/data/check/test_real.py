import re


def test_deepdrid(data_root, check):
    report = check(data_root / "DeepDRiD")
    assert (report.status, report.samples, report.usable_samples) == (0, 792, 792)
    named = [message.split()[2] for message in report.messages["malformed_patient"]]
    assert named == ["56", "77", "164", "167"]
    assert report.subsets["validation"]["grades"] == report.subsets["validation"]["published"]
    assert report.messages.keys() == {"malformed_patient", "count_mismatch", "duplicate_view"}


def test_idrid(data_root, check):
    report = check(data_root / "IDRiD")
    assert (report.status, report.samples, report.annotations) == (0, 516, 81 + 516)
    assert "count_mismatch" not in report.messages
    (leak,) = report.messages["duplicate_leak"]
    assert re.search(r"Training Set/IDRiD_118\.jpg.*Testing Set/IDRiD_064\.jpg", leak)
    assert len(report.messages["segmentation_duplicate"]) == 62  # 60 copies, and 2 retakes.
    assert sum("masks" in message for message in report.messages["segmenter_leak"]) == 3


def test_mfiddr(data_root, check):
    report = check(data_root / "MFIDDR")
    assert (report.samples, report.images, report.patients) == (8613, 34452, 3258 + 1083)
    assert all(subset["grades"] == subset["published"] for subset in report.subsets.values())
    if report.usable_samples < report.samples:  # The public sample, and not the whole dataset.
        (problem,) = report.problems
        assert problem["count"] == 4 * (report.samples - report.usable_samples)
        assert (problem["kind"], report.status) == ("missing_image", 1)

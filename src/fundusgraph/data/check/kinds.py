"""The kinds of problem: what each is called, and what becomes of it."""

from typing import NamedTuple


class Kind(NamedTuple):
    heading: str
    outcome: str = ""


_TOGETHER = "A split that is drawn keeps them on one side."
_HELD_OUT = "Keep each on one side. Where the workflow goes on, only the held-out side is used."
_LEFT_OUT = "Where the workflow goes on, they are left out."

# In the order in which they are shown.
KINDS = {
    "no_data": Kind("Nothing to train on"),
    "unclear_patient": Kind("Patients that are not named"),
    "unclear_visit": Kind("Eyes that may hold several visits"),
    "unclear_scale": Kind("Grades that may be on another scale"),
    "invalid_row": Kind("Rows that cannot be understood", _LEFT_OUT),
    "missing_image": Kind("Photographs that are missing", f"Put them there. {_LEFT_OUT}"),
    "unreadable_image": Kind("Photographs that cannot be read", _LEFT_OUT),
    "patient_leak": Kind("Patients on both sides of the split", _HELD_OUT),
    "duplicate_leak": Kind("Photographs on both sides of the split", _HELD_OUT),
    "segmenter_leak": Kind(
        "A segmenter's training photographs in a grading test set", "They are withheld from it."
    ),
    "shared_photograph": Kind("Photographs that another dataset has too"),
    "blank_image": Kind("Blank photographs"),
    "conflicting_grades": Kind("Conflicting grades"),
    "conflicting_tags": Kind("DICOM tags that contradict the table", "The table is followed."),
    "similar_patients": Kind("Patients who may be one person", "A drawn split can part them."),
    "malformed_patient": Kind("Malformed patients"),
    "missing_view": Kind("Eyes that lack a view", "The models use the views that are there."),
    "duplicate": Kind("Exact copies", _TOGETHER),
    "near_duplicate": Kind("Near copies", _TOGETHER),
    "duplicate_view": Kind("Eyes with two views that are the same", "They are used as they are."),
    "segmentation_duplicate": Kind("Segmentation photographs that reappear in the grading set"),
    "count_mismatch": Kind("Counts that differ from the published ones"),
    "no_masks": Kind("Masks that are absent"),
    "unusable_annotation": Kind("Annotations that cannot be used", "They are left out."),
    "packed_archive": Kind("Archives that may hold what is missing"),
    "subset_left_out": Kind("Subsets that are left out"),
    "ungradable": Kind("Ungradable photographs"),
    "ungraded": Kind("Rows without a grade"),
    "id_read_as_number": Kind("Ids that were saved as numbers"),
    "repeated_row": Kind("Repeated rows"),
    "extra_photograph": Kind("Further photographs of one view"),
    "unknown_patient": Kind("Photographs of unknown patients"),
    "unpaired": Kind("Studies without both views"),
    "uncertain": Kind("Studies with an uncertain label"),
    "not_selected": Kind("Photographs that were not selected"),
    "unlisted_image": Kind("Pictures that no label names", "They are not used."),
}


def kind_of(name: str) -> Kind:
    return KINDS.get(name, Kind(name))

"""The kinds of problem that an audit reports."""

from typing import NamedTuple


class ProblemKind(NamedTuple):
    """How a kind of problem is shown: its heading, and what happens to the affected data."""

    heading: str
    outcome: str = ""


_TOGETHER = "A split that is drawn keeps them on one side."
_HELD_OUT = "Keep each on one side. Where the workflow goes on, only the held-out side is used."
_LEFT_OUT = "Where the workflow goes on, they are left out."

# In the order in which they are shown.
KINDS = {
    "no_data": ProblemKind("Nothing to train on"),
    "unclear_patient": ProblemKind("Patients that are not named"),
    "unclear_visit": ProblemKind("Eyes that may hold several visits"),
    "unclear_scale": ProblemKind("Grades that may be on another scale"),
    "invalid_row": ProblemKind("Rows that cannot be understood", _LEFT_OUT),
    "missing_image": ProblemKind("Photographs that are missing", f"Put them there. {_LEFT_OUT}"),
    "unreadable_image": ProblemKind("Photographs that cannot be read", _LEFT_OUT),
    "patient_leak": ProblemKind("Patients on both sides of the split", _HELD_OUT),
    "duplicate_leak": ProblemKind("Photographs on both sides of the split", _HELD_OUT),
    "segmenter_leak": ProblemKind(
        "A segmenter's training photographs in a grading test set", "They are withheld from it."
    ),
    "shared_photograph": ProblemKind("Photographs that another dataset has too"),
    "blank_image": ProblemKind("Blank photographs"),
    "conflicting_grades": ProblemKind("Conflicting grades"),
    "conflicting_tags": ProblemKind(
        "DICOM tags that contradict the table", "The table is followed."
    ),
    "similar_patients": ProblemKind(
        "Patients who may be one person", "A drawn split can part them."
    ),
    "malformed_patient": ProblemKind("Malformed patients"),
    "missing_view": ProblemKind(
        "Eyes that lack a view", "The models use the views that are there."
    ),
    "duplicate": ProblemKind("Exact copies", _TOGETHER),
    "near_duplicate": ProblemKind("Near copies", _TOGETHER),
    "duplicate_view": ProblemKind(
        "Eyes with two views that are the same", "They are used as they are."
    ),
    "segmentation_duplicate": ProblemKind(
        "Segmentation photographs that reappear in the grading set"
    ),
    "count_mismatch": ProblemKind("Counts that differ from the published ones"),
    "no_masks": ProblemKind("Masks that are absent"),
    "unusable_annotation": ProblemKind("Annotations that cannot be used", "They are left out."),
    "packed_archive": ProblemKind("Archives that may hold what is missing"),
    "subset_left_out": ProblemKind("Subsets that are left out"),
    "ungradable": ProblemKind("Ungradable photographs"),
    "ungraded": ProblemKind("Rows without a grade"),
    "id_read_as_number": ProblemKind("Ids that were saved as numbers"),
    "repeated_row": ProblemKind("Repeated rows"),
    "extra_photograph": ProblemKind("Further photographs of one view"),
    "unknown_patient": ProblemKind("Photographs of unknown patients"),
    "unpaired": ProblemKind("Studies without both views"),
    "uncertain": ProblemKind("Studies with an uncertain label"),
    "not_selected": ProblemKind("Photographs that were not selected"),
    "unlisted_image": ProblemKind("Pictures that no label names", "They are not used."),
}


def kind_of(name: str) -> ProblemKind:
    """Look up a kind of problem. An unknown kind is shown under its name."""
    return KINDS.get(name, ProblemKind(name))

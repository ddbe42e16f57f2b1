"""Finding the patients whom a file may belong to, where nothing says so for certain.

Grouping joins photographs only on good evidence. This errs the other way, as a patient must not be
cleared while a photograph that may be theirs is not.
"""

import re
import unicodedata
from collections import Counter, defaultdict
from collections.abc import Collection, Iterator, Sequence
from dataclasses import replace
from functools import cache
from posixpath import basename, dirname

from fundusgraph.grading.cases import Case
from fundusgraph.grading.names import patient_in_name

# A name that more patients have, like "img" in p7/img_OD.jpg, counts only in its own folder.
_MAX_SHARED_NAMES = 4
_MAX_WORDS = 12


class PatientMatcher:
    """Matches files and eyes to the patients in `cases` whom they may belong to.

    The patients in `certain` come from a table or from DICOM tags, and the rest from file names.
    """

    def __init__(self, cases: Sequence[Case], certain: Collection[str]) -> None:
        self._certain = set(certain)
        names: dict[str, set[tuple[str, str]]] = defaultdict(set)
        self._under: dict[str, set[str]] = defaultdict(set)
        attributed = [case for case in cases if case.patient]
        for case in attributed:
            for name in self._names_of(case):
                names[_key(_words(basename(name)))].add((dirname(name), case.patient))
            for folder in {"", *(f for image in case.photographs for f in _folders_above(image))}:
                self._under[folder].add(case.patient)
        self._named: dict[tuple[str, str], set[str]] = defaultdict(set)
        for key, holders in names.items():
            for folder, patient in holders if key else ():
                self._named[folder if len(holders) > _MAX_SHARED_NAMES else "", key].add(patient)
        eyes = Counter((case.patient, case.visit) for case in attributed)
        self._one_eyed = {patient for (patient, _), count in eyes.items() if count < 2}
        dated = {patient for patient, visit in eyes if visit}
        self._partly_dated = {patient for patient in dated if (patient, "") in eyes}
        self._namesakes: dict[str, set[str]] = defaultdict(set)
        for case in attributed:
            for other in self._confusable_with(case):
                self._namesakes[other].add(case.patient)
                self._namesakes[case.patient].add(other)
        self._nearby = cache(self._find_nearby)

    def mark(self, case: Case) -> Case:
        """Return the case with `may_belong_to` filled in."""
        owners = set(case.may_belong_to)
        if not case.patient:
            owners |= self._owners_of_unattributed(next(iter(case.photographs), ""))
        else:
            owners |= self._namesakes[case.patient]
            if case.patient not in self._certain:
                owners |= self._by_folders(case.patient)
            owners.discard(case.patient)
            if case.patient in self._partly_dated:  # An undated eye may be of any visit.
                owners.add(case.patient)
        return replace(case, may_belong_to=tuple(sorted(owners)))

    def named_in(self, path: str) -> set[str]:
        """Return the patients who are named by a folder on this path, or in its file name."""
        keys = _runs(_file_words(path))
        return self._by_folders(path).union(*(self._patients_named(key, path) for key in keys))

    def _owners_of_unattributed(self, path: str) -> set[str]:
        """Return the patients whom a file without one may belong to, by its name or folder."""
        words = _file_words(path)
        # The number in IMG_0001 is no evidence that the file is patient 1's, and nobody else's.
        telling = {_key(words[:1]), *(key for key in _runs(words) if not key.isdecimal())}
        if self._by_folders(path) or any(self._patients_named(key, path) for key in telling):
            return self.named_in(path)
        folder = next((parent for parent in _folders_above(path) if parent in self._under), "")
        # The name of a DICOM file says nothing, and a damaged one has lost its tags.
        is_dicom = re.search(r"(\.dcm|\.dicom|(^|/)[^./]+|\.\d+)$", path.lower()) is not None
        return self.named_in(path) | self._nearby(folder, is_dicom)

    def _find_nearby(self, folder: str, is_dicom: bool) -> set[str]:
        """Return whom a nameless file in a folder may show: mainly those with one eye."""
        patients = self._under.get(folder, set())
        if len(patients) == 1:
            return patients
        return (patients & self._one_eyed) | (patients & self._certain if is_dicom else set())

    def _confusable_with(self, case: Case) -> Iterator[str]:
        """Yield the patients who may be the same person as this case's.

        "Copy of g" and retakes/g may be g. Two certain ids are confusable only as 017 and 17 are.
        """
        if case.patient in self._certain:
            key = _key(_words(case.patient))
            yield from (name for name in self._patients_named(key, "") if _key(_words(name)) == key)
        for name in self._names_of(case):
            for key in _runs(_words(basename(name))):
                for other in self._patients_named(key, name):
                    if case.patient not in self._certain or other not in self._certain:
                        yield other

    def _names_of(self, case: Case) -> set[str]:
        """Return the names that a case's patient goes by: the id, and any in the file names."""
        if case.patient not in self._certain:
            return {case.patient}
        by_files = filter(None, map(patient_in_name, case.photographs))
        return {case.patient.replace("/", " "), *by_files}

    def _by_folders(self, path: str) -> set[str]:
        """Return the patients whose name is a folder on this path."""
        keys = (_key(_words(part)) for part in path.split("/")[:-1])
        return set[str]().union(*(self._patients_named(key, path) for key in keys))

    def _patients_named(self, key: str, path: str) -> set[str]:
        """Return the patients whose name has this `_key`, and applies in the folders of `path`."""
        return {name for top in _folders_above(path) for name in self._named.get((top, key), ())}


def _folders_above(path: str) -> list[str]:
    """List a path's folders from the nearest to the root, which is the empty string."""
    parts = path.split("/")[:-1]
    return ["/".join(parts[:depth]) for depth in range(len(parts), -1, -1)]


def _words(name: str) -> list[str]:
    """Split a name into runs of letters, and runs of digits without their leading zeros."""
    words = re.findall(r"\d+|[^\W\d_]+", unicodedata.normalize("NFKC", name).casefold())
    return [word.lstrip("0") or "0" for word in words]


def _file_words(path: str) -> list[str]:
    """Split a file's name, without its extension, into words."""
    return _words(re.sub(r"\.[a-z]\w*$", "", basename(path).lower()))


def _runs(words: Sequence[str]) -> set[str]:
    """Return the key of every stretch of neighbouring words."""
    return {
        _key(words[start:end])
        for start in range(len(words))
        for end in range(start + 1, min(len(words), start + _MAX_WORDS) + 1)
    } | {_key(words)}


def _key(words: Sequence[str]) -> str:
    """Join words into a comparable key. A person's names may be swapped, but p1_v2 is not p2_v1."""
    return "".join(sorted(words)) if "".join(words).isalpha() else " ".join(words)

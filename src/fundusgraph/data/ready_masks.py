"""Matching a folder of the user's own masks to photographs. docs/segmentation.md has the rules."""

import re
from collections import defaultdict
from collections.abc import Iterable
from pathlib import Path, PurePosixPath

from fundusgraph.core.errors import DataError, listing
from fundusgraph.core.search import walk
from fundusgraph.data.images import SUFFIXES
from fundusgraph.data.masks import CODES

Masks = dict[str, Path]
# A mask's folders and name, in lower case and without the word for its structure.
Place = tuple[str, ...]

_ALIASES = {
    "microaneurysms": ("microaneurysm",),
    "haemorrhages": ("haemorrhage", "hemorrhage", "hemohedge"),
    "hard_exudates": ("hardexudate",),
    "soft_exudates": ("softexudate", "cottonwoolspot"),
    "disc": ("disc", "opticdisc"),
}
_STRUCTURES = {
    word: name for name, words in _ALIASES.items() for word in (CODES[name].lower(), *words)
}
_ENDING = re.compile(rf"(.+)[_ -]({'|'.join(CODES.values())})", re.IGNORECASE)
_SUFFIXES = (*SUFFIXES, ".gif")


def match_masks(folder: Path, images: Iterable[str]) -> dict[str, Masks]:
    """Each photograph's masks by structure. A structure without a file is absent from it."""
    by_name: dict[str, dict[Place, Masks]] = defaultdict(dict)
    for place, masks in _index(folder).items():
        by_name[place[-1]][place] = masks
    matched: dict[str, Masks] = {}
    owners: dict[Place, str] = {}
    lacking, unclear = [], []
    for image in images:
        path = PurePosixPath(image.lower())
        candidates = by_name.get(path.name) or by_name.get(path.stem) or {}
        # Publishers number each subset from 1, so a name alone can fit several.
        shared = {place: len({*place[:-1]} & {*path.parts[:-1]}) for place in candidates}
        best = [place for place, count in shared.items() if count == max(shared.values())]
        if not best:
            lacking.append(image)
        elif len(best) > 1:
            files = (str(min(candidates[place].values())) for place in best[:2])
            unclear.append(f"{image} fits both {' and '.join(files)}")
        elif (owner := owners.setdefault(best[0], image)) != image:
            unclear.append(f"{min(candidates[best[0]].values())} fits both {owner} and {image}")
        else:
            matched[image] = candidates[best[0]]
    if lacking:
        example = f"{PurePosixPath(lacking[0]).stem}_MA.png"
        raise DataError(
            f"{folder} has no mask for {len(lacking):,} photographs. Name masks like {example} "
            "(or _HE, _EX, _SE, _OD), or put them in folders of those names. Give an eye without "
            f"lesions one black mask:{listing(lacking, 5)}"
        )
    if unclear:
        raise DataError(
            f"{folder}: it is unclear which masks belong to which photograph. Put them in folders "
            f"that are named like the photographs' own:{listing(unclear, 5)}"
        )
    return matched


def _index(folder: Path) -> dict[Place, Masks]:
    index: dict[Place, Masks] = defaultdict(dict)
    for path in (Path(entry.path) for entry in walk(folder)):
        if path.suffix.lower() not in _SUFFIXES:
            continue
        name, folders = path.stem.lower(), path.relative_to(folder).parts[:-1]
        named = [structure for structure in map(_structure, folders) if structure]
        if ending := _ENDING.fullmatch(name):
            name, named = ending[1], [_STRUCTURES[ending[2]]]
        if named:
            place = (*(part.lower() for part in folders if not _structure(part)), name)
            if (other := index[place].setdefault(named[-1], path)) != path:
                raise DataError(f"{other} and {path} are masks of the same thing. Keep one.")
    return index


def _structure(folder: str) -> str | None:
    """Of a folder such as MA, "1. Microaneurysms" or HardExudate_Masks."""
    word = re.sub("[^a-z]|masks?", "", folder.lower())
    return _STRUCTURES.get(word) or _STRUCTURES.get(word.removesuffix("s"))

"""Matching a folder of the user's masks to photographs. docs/segmentation.md has the rules."""

import re
from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from pathlib import Path, PurePosixPath

from fundusgraph.core.errors import DataError, listing
from fundusgraph.core.progress import say
from fundusgraph.core.search import walk
from fundusgraph.data.images import SUFFIXES
from fundusgraph.data.masks import CODES

Masks = dict[str, Path]
# A mask's folders and name, in lower case and without the word for its structure.
Place = tuple[str, ...]

_ALIASES = {
    "microaneurysms": ("microaneurysm",),
    "haemorrhages": ("haemorrhage", "hemorrhage", "hemohedge", "hem"),
    "hard_exudates": ("hardexudate", "exudate"),
    "soft_exudates": ("softexudate", "cottonwoolspot", "cws"),
    "disc": ("disc", "opticdisc"),
}
_STRUCTURES = {
    word: name for name, words in _ALIASES.items() for word in (CODES[name].lower(), *words)
}
_SUFFIXES = (*SUFFIXES, ".gif")


def match_masks(folder: Path, images: Sequence[str]) -> dict[str, Masks]:
    """Return each photograph's mask files by structure. A structure without a file is absent."""
    by_name: dict[str, dict[Place, Masks]] = defaultdict(dict)
    pictures = [Path(file.path) for file in walk(folder) if file.name.lower().endswith(_SUFFIXES)]
    for place, masks in _index(folder, pictures).items():
        by_name[place[-1]][place] = masks
    matched: dict[str, Masks] = {}
    owners: dict[Place, str] = {}
    lacking, unclear = [], []
    theirs = {part for image in images for part in image.lower().split("/")[:-1]}
    for image in images:
        path = PurePosixPath(image.lower())
        candidates = by_name.get(path.name) or by_name.get(path.stem) or {}
        # Publishers number each subset from 1, so a name alone can fit several.
        foreign = theirs.difference(path.parts)
        shared = {
            place: len({*place[:-1]} & {*path.parts[:-1]})
            for place in candidates
            if foreign.isdisjoint(place[:-1])
        }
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
    counts = Counter(name for files in matched.values() for name in files)
    if not counts.keys() - {"disc"}:
        raise DataError(
            f"{folder} has masks of the disc only, so every eye would seem healthy. Add the "
            "lesions' masks, or take 'masks' out."
        )
    say(f"Masks in {folder}: {', '.join(f'{counts[name]:,} {CODES[name]}' for name in CODES)}.")
    used = {path for files in matched.values() for path in files.values()}
    if spare := [str(path) for path in pictures if path not in used]:
        say(f"{len(spare):,} pictures there are not used, as no name fits:{listing(spare, 5)}")
    return matched


def _index(folder: Path, pictures: Sequence[Path]) -> dict[Place, Masks]:
    """Group mask files by the folders and name of the photograph that each may belong to."""
    index: dict[Place, Masks] = defaultdict(dict)
    for path in pictures:
        folders = path.relative_to(folder).parts[:-1]
        for name, structure in _interpretations(path.stem.lower(), folders):
            place = (*(part.lower() for part in folders if _structure(part) != structure), name)
            if (other := index[place].setdefault(structure, path)) != path:
                raise DataError(f"{other} and {path} are masks of the same thing. Keep one.")
    return index


def _interpretations(stem: str, folders: Sequence[str]) -> Iterator[tuple[str, str]]:
    """Yield each (photograph's name, structure) that a mask file can stand for."""
    by_folder = next(filter(None, map(_structure, reversed(folders))), None)
    endings = ((stem[: m.start()], _structure(stem[m.end() :])) for m in re.finditer("[_ -]", stem))
    name, by_name = next((ending for ending in endings if ending[1]), (stem, None))
    # OD also stands for the right eye, so it gives way to any other word.
    if by_name and (by_name != "disc" or by_folder in (None, "disc")):
        yield name, by_name
    if by_folder and (by_folder != "disc" or by_name in (None, "disc")):
        yield stem, by_folder


def _structure(name: str) -> str | None:
    """Return the structure that a name such as MA or "1. Microaneurysms" means, if any."""
    word = re.sub(r"^\d+\. |[_ -]|masks?", "", name.lower())
    return _STRUCTURES.get(word) or _STRUCTURES.get(word.removesuffix("s"))

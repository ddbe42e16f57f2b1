"""Downloading from a web address, Google Drive and Kaggle, through gdown and Kaggle's client.

The clients run quietly, and their errors are reworded here: they can quote a signed address or a
token, and this text goes to a log.
"""

import io
import threading
from collections.abc import Iterator
from contextlib import contextmanager, redirect_stdout, suppress
from pathlib import Path
from urllib.parse import urlsplit

import requests

from fundusgraph import __version__
from fundusgraph.core.errors import DataError
from fundusgraph.core.hashing import file_digest
from fundusgraph.core.progress import say

RETRIES = 8
TIMEOUT = 60

_KAGGLE_LOGIN = (
    "Kaggle needs a valid API token. Make one at https://www.kaggle.com/settings, and put it in "
    "the variable KAGGLE_API_TOKEN or in ~/.kaggle/access_token."
)


def fetch_url(url: str, target: Path, size: int | None = None, checksum: str | None = None) -> None:
    """Download one file, resuming a partial download. `checksum` is written as "md5:DIGEST"."""
    import gdown
    from gdown.exceptions import DownloadError

    address = urlsplit(url)
    place = f"{address.netloc.rpartition('@')[2]}{address.path}"  # Without password and signature.
    try:
        with _reporting_progress(target.parent):
            gdown.download(
                url,
                str(target),
                quiet=True,
                use_cookies=False,
                resume=True,
                timeout=TIMEOUT,
                retries=RETRIES,
                user_agent=f"fundusgraph/{__version__}",  # Zenodo has refused generic ones.
            )
    except requests.HTTPError as error:
        status = getattr(error.response, "status_code", 0)
        refused = "It may want a login, or turn away scripts. Fetch the file in a browser."
        cures = {401: refused, 403: refused, 404: "The file may have moved."}
        cure = cures.get(status, "Try again later.")
        raise DataError(f"{place} answered HTTP {status}. {cure}") from None
    except (DownloadError, requests.RequestException) as error:
        raise DataError(
            f"{place} could not be downloaded ({type(error).__name__}). Check the network and run "
            "the same command again, which goes on from what has arrived. If the server cannot "
            f"resume, delete {target.parent} first."
        ) from None
    if fault := _mismatch(target, size, checksum):
        target.unlink()
        raise DataError(
            f"{place} is not the file that was expected: {fault}. It was discarded. Try again; if "
            "the publisher has changed the file, correct the source's 'size' and 'checksum'."
        )


def fetch_drive_folder(folder_id: str, into: Path) -> None:
    """Download a Google Drive folder, keeping finished files and resuming a partial one."""
    import gdown
    from gdown.exceptions import DownloadError

    try:
        with _reporting_progress(into):
            gdown.download_folder(
                id=folder_id,
                output=str(into),
                quiet=True,
                use_cookies=False,
                resume=True,
                timeout=TIMEOUT,
                retries=RETRIES,
            )
    except (DownloadError, requests.RequestException) as error:
        raise DataError(
            f"Google Drive did not hand over https://drive.google.com/drive/folders/{folder_id} "
            f"({type(error).__name__}). It answers with a web page once a file's daily quota is "
            "spent. Try again later, which keeps the parts that have arrived."
        ) from None


def fetch_kaggle(dataset: str | None, competition: str | None, into: Path) -> None:
    """Download a Kaggle competition's files, or else a Kaggle dataset, with the user's token."""
    page = f"competitions/{competition}/rules" if competition else f"datasets/{dataset}"
    page = f"https://www.kaggle.com/{page}"
    try:
        with redirect_stdout(io.StringIO()), _reporting_progress(into):
            from kaggle import KaggleApi

            api = KaggleApi()
            api.authenticate()
            if competition:
                api.competition_download_files(competition, str(into), quiet=True)
            else:
                api.dataset_download_files(dataset, str(into), quiet=True)
    except SystemExit:  # The client's answer to missing credentials.
        raise DataError(_KAGGLE_LOGIN) from None
    except requests.HTTPError as error:
        status = None if error.response is None else error.response.status_code
        terms = "the competition's rules" if competition else "the dataset's terms"
        cures = {
            401: _KAGGLE_LOGIN,
            403: f"Sign in and accept {terms} at {page}. It may ask for a phone number.",
        }
        cure = cures.get(status or 0, f"Check {page}, and try again later.")
        raise DataError(f"Kaggle answered HTTP {status}. {cure}") from None
    except (requests.RequestException, ValueError) as error:
        raise DataError(
            f"The download from Kaggle failed ({type(error).__name__}). Check the network and your "
            "token, and try again."
        ) from None


def _mismatch(file: Path, size: int | None, checksum: str | None) -> str | None:
    """Say how a file differs from the expected size or checksum, if it does."""
    if size is not None and file.stat().st_size != size:
        return f"it has {file.stat().st_size:,} bytes instead of {size:,}"
    method, _, expected = (checksum or "").partition(":")
    if checksum and (actual := file_digest(file, method)) != expected.lower():
        return f"its {method} checksum is {actual} instead of {expected}"
    return None


@contextmanager
def _reporting_progress(folder: Path, interval: float = 20.0) -> Iterator[None]:
    """Print the size of `folder` every `interval` seconds while the block runs."""
    done = threading.Event()

    def watch() -> None:
        while not done.wait(interval):
            with suppress(FileNotFoundError):  # The client renames a file when it is whole.
                size = sum(file.stat().st_size for file in folder.rglob("*"))
                say(f"Downloading: {size / 1e6:,.0f} MB so far")

    threading.Thread(target=watch, daemon=True).start()
    try:
        yield
    finally:
        done.set()

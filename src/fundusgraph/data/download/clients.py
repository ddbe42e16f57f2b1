"""Google Drive and Kaggle, through their usual clients.

Both run quietly, and their errors are put in our own words: theirs can quote a signed address or
a token, and this text goes to a log.
"""

import io
import threading
from collections.abc import Iterator
from contextlib import contextmanager, redirect_stdout, suppress
from pathlib import Path

import requests

from fundusgraph.core.errors import DataError
from fundusgraph.core.progress import say
from fundusgraph.data.download.https import PAUSES, TIMEOUT

_KAGGLE_LOGIN = (
    "Kaggle needs a valid API token. Make one at https://www.kaggle.com/settings, and put it in "
    "the variable KAGGLE_API_TOKEN or in ~/.kaggle/access_token."
)


def fetch_drive_folder(folder_id: str, into: Path) -> None:
    """Whole files are kept, and a partial one is resumed."""
    import gdown
    from gdown.exceptions import DownloadError

    try:
        with _watched(into):
            gdown.download_folder(
                id=folder_id,
                output=str(into),
                quiet=True,
                use_cookies=False,
                resume=True,
                timeout=TIMEOUT,
                retries=len(PAUSES),
            )
    except (DownloadError, requests.RequestException) as error:
        raise DataError(
            f"Google Drive did not hand over https://drive.google.com/drive/folders/{folder_id} "
            f"({type(error).__name__}). It answers with a web page once a file's daily quota is "
            "spent. Try again later, which keeps the parts that have arrived."
        ) from None


def fetch_kaggle(dataset: str | None, competition: str | None, into: Path) -> None:
    page = f"competitions/{competition}/rules" if competition else f"datasets/{dataset}"
    page = f"https://www.kaggle.com/{page}"
    try:
        with redirect_stdout(io.StringIO()), _watched(into):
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


@contextmanager
def _watched(folder: Path, interval: float = 20.0) -> Iterator[None]:
    """Say how much has arrived."""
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

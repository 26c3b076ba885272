"""Files on a web server."""

from base64 import b64encode
from collections.abc import Iterator
from contextlib import contextmanager
from datetime import UTC, datetime
from email.utils import mktime_tz, parsedate_tz
from http.client import HTTPException, HTTPResponse
from urllib.error import HTTPError
from urllib.parse import quote, unquote, urlsplit
from urllib.request import Request, urlopen

from streamcheck.engines.errors import MeasureError, NoFiles, Unavailable
from streamcheck.readers.files.info import FileInfo, label_of
from streamcheck.values.secrets import redact

_SILENCE_SECONDS = 30


def find_url(url: str) -> FileInfo | None:
    if "*" in urlsplit(url).path:
        raise MeasureError(f"{label_of(url)}: a web server cannot be searched with a wildcard; name one file")
    try:
        with _get(url) as response:  # not HEAD, for which a signed URL is not valid
            stamp = parsedate_tz(response.headers.get("Last-Modified"))
            return FileInfo(url, response.length, datetime.fromtimestamp(mktime_tz(stamp), UTC) if stamp else None)
    except NoFiles:
        return None


@contextmanager
def open_url(url: str) -> Iterator[HTTPResponse]:
    with _get(url) as response:
        yield response
        # http.client ends a download that was cut short as if it were whole.
        if response.length and not response.read(1):
            raise Unavailable(f"the download of {label_of(url)} stopped {response.length} bytes short")


@contextmanager
def _get(url: str) -> Iterator[HTTPResponse]:
    label = label_of(url)
    try:
        with urlopen(_request(url), timeout=_SILENCE_SECONDS) as response:
            yield response
    except HTTPError as error:
        error.close()
        answer = f"{label} answered {error.code} {error.reason}"
        if error.code in (404, 410):
            raise NoFiles(answer) from None
        raise (Unavailable if error.code >= 500 or error.code in (408, 429) else MeasureError)(answer) from None
    except ValueError:
        raise MeasureError(f"{label} is not a valid URL") from None
    except (OSError, HTTPException) as error:
        raise Unavailable(redact(f"cannot reach {label}: {getattr(error, 'reason', error)}")) from None


def _request(url: str) -> Request:
    parts = urlsplit(url)
    login, _, host = parts.netloc.rpartition("@")
    path, query = (quote(part, safe="%/:=&?+,;@!$'()*[]") for part in (parts.path, parts.query))
    request = Request(parts._replace(netloc=host, path=path, query=query).geturl())
    if login:  # a redirect must not carry the password to another host
        request.add_unredirected_header("Authorization", "Basic " + b64encode(unquote(login).encode()).decode())
    return request

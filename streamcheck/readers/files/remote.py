"""Files in S3 or a compatible store, and on a web server."""

from base64 import b64encode
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from datetime import UTC, datetime
from email.utils import mktime_tz, parsedate_tz
from functools import lru_cache
from http.client import HTTPException, HTTPResponse
from typing import Any, BinaryIO
from urllib.error import HTTPError
from urllib.parse import quote, unquote, urlsplit
from urllib.request import Request, urlopen

from streamcheck.config.files import S3Settings
from streamcheck.engines.errors import MeasureError, NoFiles, Unavailable
from streamcheck.readers.files.listing import FileInfo, label_of
from streamcheck.values.secrets import redact

_BLOCK_BYTES = 8 << 20
_SILENCE_SECONDS = 30
# S3 and STS answer 400 to these too, though they pass.
_PASSING = ("RequestTimeout", "SlowDown", "Throttling", "IDPCommunicationError", "XAmzContentSHA256Mismatch")


class S3Tree:
    """Asks S3 directly, because s3fs's own `glob` and `exists` list too much and can take a refusal for absence."""

    def __init__(self, settings: S3Settings) -> None:
        self._s3 = _file_system(settings)

    def file(self, path: str) -> FileInfo | None:
        bucket, key = _split(path)
        with _plain_errors(self._s3, path):
            try:
                head = self._s3.call_s3("head_object", Bucket=bucket, Key=key)
            except FileNotFoundError:
                return None  # if it is the bucket that is missing, the listing that follows says so
        return FileInfo(path, head["ContentLength"], head["LastModified"])

    def entries(self, folder: str, prefix: str) -> Iterator[tuple[str, FileInfo | None]]:
        bucket, key = _split(folder)
        request = {"Bucket": bucket, "Prefix": key + prefix, "Delimiter": "/"}
        while True:
            with _plain_errors(self._s3, folder):
                page = self._s3.call_s3("list_objects_v2", **request)
            for entry in page.get("CommonPrefixes", ()):
                yield entry["Prefix"][len(key) : -1], None
            for entry in page.get("Contents", ()):
                name = entry["Key"][len(key) :]
                if name and not name.endswith("_$folder$"):  # how the console and EMR mark a folder
                    yield name, FileInfo(folder + name, entry["Size"], entry["LastModified"])
            if not page.get("IsTruncated"):
                return
            request["ContinuationToken"] = page["NextContinuationToken"]

    @contextmanager
    def open(self, path: str) -> Iterator[BinaryIO]:
        name = "/".join(_split(path))
        with _plain_errors(self._s3, path), self._s3.open(name, "rb", block_size=_BLOCK_BYTES) as stream:
            yield stream

    def read_range(self, path: str, start: int, end: int) -> tuple[bytes, int, str | None]:
        """Those bytes, with the size and the ETag of the object that they are from."""
        from fsspec.asyn import sync

        bucket, key = _split(path)
        with _plain_errors(self._s3, path):
            answer = self._s3.call_s3("get_object", Bucket=bucket, Key=key, Range=f"bytes={start}-{end - 1}")
            content = sync(self._s3.loop, answer["Body"].read)
        return content, int(answer.get("ContentRange", "").rpartition("/")[2] or len(content)), answer.get("ETag")

    def put(self, local: str, path: str) -> None:
        """Readers see the old object until the whole new one is there."""
        with _plain_errors(self._s3, path):
            self._s3.put_file(local, "/".join(_split(path)), chunksize=_BLOCK_BYTES)

    def remove(self, path: str) -> None:
        bucket, key = _split(path)
        with _plain_errors(self._s3, path):
            self._s3.call_s3("delete_object", Bucket=bucket, Key=key)


def _split(path: str) -> tuple[str, str]:
    bucket, _, key = path.partition("://")[2].partition("/")
    return bucket, key


@lru_cache(maxsize=8)
def _file_system(settings: S3Settings) -> Any:
    try:
        from s3fs import S3FileSystem
    except ImportError:
        raise MeasureError("reading from S3 needs an extra: pip install 'streamcheck[s3]'") from None
    file_system = S3FileSystem(
        endpoint_url=settings.endpoint or None,
        key=settings.access_key_id or None,
        secret=settings.secret_access_key or None,
        token=settings.session_token or None,
        anon=settings.anonymous,
        profile=settings.profile or None,
        client_kwargs={"region_name": settings.region or None},
        config_kwargs={"retries": {"mode": "standard", "total_max_attempts": 1}},
        use_listings_cache=False,
        skip_instance_cache=True,
    )
    file_system.retries = 3  # with botocore's retries on top, an outage would hold a run for minutes
    return file_system


@contextmanager
def _plain_errors(s3: Any, path: str) -> Iterator[None]:
    from aiohttp import ClientError as TransferError
    from botocore import exceptions

    try:
        yield
    except (exceptions.NoCredentialsError, exceptions.PartialCredentialsError):
        raise MeasureError(
            f"cannot read {path}: no AWS credentials; set storage.s3 in the config, or the usual AWS variables"
        ) from None
    except RuntimeError as error:
        if "credentials are still expired" not in str(error):  # botocore has no class for it
            raise
        raise MeasureError(f"access to {path} is denied: the AWS credentials have expired") from None
    except (FileNotFoundError, ValueError) as error:
        raise MeasureError(redact(f"cannot read {path}: {error}")) from None
    except (exceptions.ConnectionError, exceptions.HTTPClientError, TransferError, OSError) as error:
        if refusal := _refusal_behind(error):
            raise MeasureError(redact(f"access to {path} is denied: {_reason(s3, path, refusal)}")) from None
        if isinstance(error, PermissionError):
            raise MeasureError(redact(f"access to {path} is denied: {error}")) from None
        raise Unavailable(redact(f"cannot reach {path}: {error}")) from None
    except (exceptions.BotoCoreError, exceptions.ClientError) as error:
        raise MeasureError(redact(f"cannot read {path}: {error}")) from None


def _refusal_behind(error: BaseException) -> Any:
    """botocore's error, if the server refused. s3fs raises the same OSError for most refusals as for an outage."""
    from botocore.exceptions import ClientError

    answer = error.__cause__
    if not isinstance(answer, ClientError) or answer.response["Error"].get("Code") in _PASSING:
        return None
    return answer if answer.response["ResponseMetadata"]["HTTPStatusCode"] in (400, 401, 403) else None


def _reason(s3: Any, path: str, refusal: Any) -> str:
    if refusal.operation_name == "HeadObject":  # its answer has no body to give the reason in
        refusal = _refusal_of_get(s3, path) or refusal
    code, message = (refusal.response["Error"].get(part) or "" for part in ("Code", "Message"))
    if code.isdecimal() or not code:
        status = refusal.response["ResponseMetadata"]["HTTPStatusCode"]
        return f"the server answered {status} and gave no reason; the credentials may be wrong or have expired"
    return f"{message} ({code})".strip()


def _refusal_of_get(s3: Any, path: str) -> Any:
    from aiohttp import ClientError as TransferError
    from botocore.exceptions import BotoCoreError

    with suppress(BotoCoreError, TransferError):
        try:
            s3.cat_file("/".join(_split(path)), start=0, end=1)
        except OSError as error:
            return _refusal_behind(error)
    return None


def find_url(url: str) -> FileInfo | None:
    if "*" in urlsplit(url).path:
        raise MeasureError(f"{label_of(url)}: a web server cannot be searched with a wildcard; name one file")
    try:
        with open_url(url) as response:  # not HEAD, for which a signed URL is not valid
            stamp = parsedate_tz(response.headers.get("Last-Modified"))
            return FileInfo(url, response.length, datetime.fromtimestamp(mktime_tz(stamp), UTC) if stamp else None)
    except NoFiles:
        return None


@contextmanager
def open_url(url: str) -> Iterator[HTTPResponse]:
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

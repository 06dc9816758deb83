"""Every request to an object store. obstore retries those that are throttled or dropped.

A missing object gives None. Any other failure is a StorageError, which never quotes the server:
its answer may repeat a key or a token.
"""

import contextlib
import functools
import itertools
import os
import re
import time
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from datetime import datetime, timedelta, timezone
from typing import IO, Any, Concatenate, NamedTuple, ParamSpec, TypeVar
from urllib.parse import unquote

from tensorbake.errors import AccessDenied, StorageError, UserError
from tensorbake.storage.relay import relayed_after_fork
from tensorbake.storage.urls import Url
from tensorbake.support.extras import import_extra

P = ParamSpec("P")
R = TypeVar("R")

AT_A_TIME = 32
_MAX_WAITING = 4096
_MARK = "tensorbake"  # the name of our entry in an object's metadata
_PART_BYTES, _MAX_PARTS = 8 << 20, 9000
_CREDENTIALS = "its credentials were refused"
_DENIED = "access is denied. Check the credentials, and what they may do."
_BROKEN = "the connection kept breaking off"
_MAX_ATTEMPTS = 5
# Explanations, keyed by a regular expression for obstore's message. The first match wins.
_CAUSES = {
    "NoSuchBucket|ContainerNotFound": "there is no such bucket",
    "InvalidAccessKeyId|SignatureDoesNotMatch|InvalidToken|AuthenticationFailed": _CREDENTIALS,
    "ExpiredToken": "its credentials have expired",
    "RequestTimeTooSkewed": "this machine's clock is too far from the server's",
    "redirect without LOCATION|AuthorizationHeaderMalformed": (
        "the bucket is in another region. Set AWS_REGION."
    ),
    "InvalidObjectState": "it is archived, and must be restored first",
    "code: (401|403)": _DENIED,
    "code: (429|503)": "the server kept asking to slow down. Run again later, or with fewer jobs.",
    r"status code: (\d{3}[A-Za-z ]*)": r"the server answered \1",
    "Range request not supported": "its server cannot send part of a file. Download it.",
    "EmptySegment|BadSegment": "a name in it has `//`, `..` or a control character. Rename it.",
    "(?i)certificate": "the server's certificate is not trusted",
    "(?i)token request|account must be specified|credential": "no usable credentials were found",
    "(?i)kind: Connect|dns error": "the server cannot be reached",
    "(?i)kind: (Timeout|Interrupted|Request)|body": _BROKEN,
}

# A large range may take a long time, so rely on the read timeout to end a stalled request.
_CLIENT = {"allow_http": True, "timeout": "1h", "read_timeout": "60s", "connect_timeout": "20s"}
# botocore renews credentials at least ten minutes before they end.
_ASK_AGAIN = timedelta(minutes=9)


class Version(NamedTuple):
    size: int
    tag: str  # the ETag, or else the modification time


def _request(send: Callable[Concatenate[Url, P], R]) -> Callable[Concatenate[Url, P], R]:
    @relayed_after_fork
    @functools.wraps(send)
    def explained(url: Url, /, *arguments: P.args, **keywords: P.kwargs) -> R:
        for attempt in itertools.count(1):
            try:
                return send(url, *arguments, **keywords)
            except UserError as error:
                raise StorageError(f"{url}: {error}") from None
            except MemoryError:
                raise
            except Exception as error:  # obstore raises its own kinds, and several of Python's.
                cause = _cause(error)
            # obstore gives up on some answers that break off, such as a page of a listing.
            if cause != _BROKEN or attempt == _MAX_ATTEMPTS:
                break
            time.sleep(attempt / 10)
        raise (AccessDenied if cause == _DENIED else StorageError)(f"{url}: {cause}")

    return explained


def _cause(error: Exception) -> str:
    text = re.sub(r"https?://\S+", "", str(error))  # Drop URLs, whose keys might match a pattern.
    for sign, cause in _CAUSES.items():
        if found := re.search(sign, text):
            return found.expand(cause)
    return f"{type(error).__name__} in obstore"


def _store(url: Url) -> Any:
    return open_store(url.scheme, url.host)


def _get(url: Url, **options: object) -> Any:
    try:
        return _store(url).get(unquote(url.key) if url.is_web else url.key, options=options)
    except FileNotFoundError:
        return None


def _version(meta: dict[str, Any]) -> Version:
    """Strips the ETag's quotes, which Azure sends in a header but not in a listing."""
    tag = (meta["e_tag"] or "").removeprefix("W/").strip('"')
    return Version(meta["size"], tag or str(meta["last_modified"]))


@_request
def head(url: Url) -> tuple[Version, str] | None:
    """The object's version, and the mark that `put` stored in its metadata (empty if none)."""
    found = _get(url, head=True)
    return found and (_version(found.meta), found.attributes.get(_MARK, ""))


@_request
def get(url: Url, span: tuple[int, int] | None = None) -> tuple[Version, bytes] | None:
    """The object's version, and its bytes in the (start, stop) `span`, or all of them."""
    found = _get(url, range=span) if span else _get(url)
    return found and (_version(found.meta), found.bytes().to_bytes())


@_request
def list_folder(url: Url) -> tuple[dict[str, Version], list[str]]:
    """The objects and the subfolders directly in a folder."""
    found, start = _store(url).list_with_delimiter(url.key), len(url.key) + bool(url.key)
    objects = {meta["path"][start:]: _version(meta) for meta in found["objects"]}
    return objects, [prefix[start:] for prefix in found["common_prefixes"]]


def list_below(url: Url) -> dict[str, Version]:
    """Every object below a folder, keyed by its relative path."""
    return _list_on(url, {})


@_request
def _list_on(url: Url, found: dict[str, Version]) -> dict[str, Version]:
    """Add the listing to `found`, so that a retry can resume it. On Azure, a retry starts over."""
    start, last = len(url.key) + bool(url.key), next(reversed(found), "")
    offset = url.child(last).key if last and url.scheme != "az" else None
    for page in _store(url).list(url.key, offset=offset, chunk_size=1000):
        found.update((meta["path"][start:], _version(meta)) for meta in page)
    return found


@_request
def put(url: Url, data: IO[bytes], size: int, mark: str) -> Version:
    """Upload an object atomically, with `mark` in its metadata."""
    data.seek(0)
    parts = {"chunk_size": max(_PART_BYTES, size // _MAX_PARTS), "max_concurrency": 4}
    done = _store(url).put(url.key, data, attributes={_MARK: mark}, **parts)
    return _version(done | {"size": size, "last_modified": ""})


@_request
def delete(url: Url) -> None:
    try:
        _store(url).delete(url.key)
    except FileNotFoundError:  # Only S3 treats deleting a missing object as a success.
        return


def request_pool(count: int = AT_A_TIME) -> ThreadPoolExecutor:
    """Threads are enough to overlap requests, because a waiting request releases the GIL."""
    return ThreadPoolExecutor(count, "request")


def overlapped(act: Callable[[str], R], names: Sequence[str]) -> Iterator[R]:
    """Like `map`, but in threads, for requests that each work on a whole object."""
    pool = request_pool(AT_A_TIME // 2)
    try:
        for start in range(0, len(names), _MAX_WAITING):
            yield from pool.map(act, names[start : start + _MAX_WAITING])
    finally:
        pool.shutdown(cancel_futures=True)


@functools.cache
def open_store(scheme: str, host: str) -> Any:
    stores = import_extra("obstore.store")
    options = aws_options() if scheme == "s3" else {}
    if scheme.startswith("http"):
        return stores.HTTPStore(f"{scheme}://{host}", client_options=_CLIENT)
    return stores.from_url(f"{scheme}://{host}", client_options=_CLIENT, **options)


@functools.cache
def aws_options() -> dict[str, Any]:
    """Get S3 settings from botocore, which knows profiles, single sign-on and roles.

    obstore alone reads only environment variables.
    """
    errors = import_extra("botocore.exceptions")

    @contextlib.contextmanager
    def explaining() -> Any:
        try:
            yield
        except errors.CredentialRetrievalError:  # Its text may quote what a program printed.
            raise StorageError("the source of the AWS credentials failed to give any") from None
        except (errors.BotoCoreError, errors.ClientError) as error:
            raise StorageError(f"the AWS credentials cannot be loaded: {error}") from None

    with explaining():
        session = import_extra("botocore.session").Session()
        endpoints = import_extra("botocore.configprovider").ConfiguredEndpointProvider(
            session.full_config, session.get_scoped_config(), "s3"
        )
        region = os.environ.get("AWS_REGION") or session.get_config_variable("region")
        options = {"region": region, "endpoint": endpoints.provide()}
        options = {key: value for key, value in options.items() if value}
        if os.environ.get("AWS_SKIP_SIGNATURE", "").lower() in ("true", "1"):
            return options
        if (credentials := session.get_credentials()) is None:
            raise StorageError(
                "there are no credentials for S3. Set AWS_ACCESS_KEY_ID and AWS_SECRET_ACCESS_KEY, "
                "or AWS_PROFILE. For a public bucket, set AWS_SKIP_SIGNATURE=true."
            )

    def provide() -> dict[str, Any]:
        with explaining():
            frozen = credentials.get_frozen_credentials()
        return {
            "access_key_id": frozen.access_key,
            "secret_access_key": frozen.secret_key,
            "token": frozen.token,
            "expires_at": datetime.now(timezone.utc) + _ASK_AGAIN,
        }

    provide()
    return options | {"credential_provider": provide}

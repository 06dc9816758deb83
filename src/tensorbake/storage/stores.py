"""Open obstore's client for a bucket, with the credentials that the provider's own tools find."""

import contextlib
import functools
import os
from datetime import datetime, timedelta, timezone
from typing import Any

from tensorbake.errors import StorageError
from tensorbake.support.extras import import_extra

# A large range may rightly take long, so it is silence that ends a request.
_CLIENT = {"allow_http": True, "timeout": "1h", "read_timeout": "60s", "connect_timeout": "20s"}
# botocore renews credentials at least ten minutes before they end.
_ASK_AGAIN = timedelta(minutes=9)


@functools.cache
def open_store(scheme: str, host: str) -> Any:
    stores = import_extra("obstore.store")
    options = aws_options() if scheme == "s3" else {}
    if scheme.startswith("http"):
        return stores.HTTPStore(f"{scheme}://{host}", client_options=_CLIENT)
    return stores.from_url(f"{scheme}://{host}", client_options=_CLIENT, **options)


@functools.cache
def aws_options() -> dict[str, Any]:
    """obstore reads only variables. botocore also knows profiles, single sign-on and roles."""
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

"""How a client gets into a secured cluster. See ../README.md."""

import os


def _settings(names: str) -> dict[str, str]:
    if "INTEROP_USER" not in os.environ:
        return {}
    given = [os.environ[f"INTEROP_{name}"] for name in ("AUTHORITY", "USER", "PASSWORD")]
    return dict(zip(names.split(), ["SASL_SSL", "SCRAM-SHA-512", *given], strict=True))


LIBRDKAFKA = _settings("security.protocol sasl.mechanism ssl.ca.location sasl.username sasl.password")
KAFKA_PYTHON = _settings(
    "security_protocol sasl_mechanism ssl_cafile sasl_plain_username sasl_plain_password"
)

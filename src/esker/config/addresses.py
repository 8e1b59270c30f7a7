"""URL schemes, and the optional extra that each one needs installed."""

from typing import NamedTuple


class Extra(NamedTuple):
    name: str
    module: str


_EXTRAS = {
    **dict.fromkeys(("s3", "s3a"), Extra("s3", "s3fs")),
    **dict.fromkeys(("gs", "gcs"), Extra("gcs", "gcsfs")),
    **dict.fromkeys(("az", "abfs", "abfss"), Extra("azure", "adlfs")),
    **dict.fromkeys(("postgres", "postgresql", "postgresql+psycopg"), Extra("postgres", "psycopg")),
    **dict.fromkeys(("tcp", "tls"), Extra("cluster", "distributed")),
}


def is_http(url: str) -> bool:
    return url.lower().startswith(("http://", "https://"))


def scheme_of(url: str) -> str:
    """The URL's scheme, or the empty text for a path."""
    return url.partition("://")[0] if "://" in url else ""


def extra_for(url: str) -> Extra | None:
    return _EXTRAS.get(scheme_of(url))

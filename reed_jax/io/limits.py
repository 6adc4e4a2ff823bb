"""Limits far above real files, which stop a wrong or hostile one before it fills the memory."""

from reed_jax.errors import InputError

MAX_LINE = 1_000_000  # characters
MAX_UNPACKED = 16 * 2**30  # bytes
# Triples pack about 5 to 30 times. Small files may pack better, so they get an allowance.
MAX_RATIO = 200
ALLOWANCE = 256 * 2**20


def check_unpacked(source: object, unpacked: int, packed: int) -> None:
    limit = min(MAX_UNPACKED, max(ALLOWANCE, MAX_RATIO * packed))
    if unpacked > limit:
        raise InputError(
            f"{source} unpacks to more than {limit / 2**20:,.0f} MiB, the limit for a file of its"
            " size. If it really holds triples, unpack it or divide it first."
        )

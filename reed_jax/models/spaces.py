"""What a method is told when it chooses its families, and the choices that methods share."""

import dataclasses
import math

from reed_jax.errors import InputError
from reed_jax.layers import protocol_deviation
from reed_jax.models.family import Family
from reed_jax.models.leaves import Leaf
from reed_jax.models.matrices import Basis, Block, Dense, Lookup, Shared
from reed_jax.options.config import Config


@dataclasses.dataclass(frozen=True)
class Rows:
    """The rows that a matrix multiplies."""

    width: int
    # If they are one-hot: how many rows of the per-relation matrices are ever read.
    reads: int | None = None

    @property
    def one_hot(self) -> bool:
        return self.reads is not None


@dataclasses.dataclass(frozen=True)
class Space:
    """The sizes at one place in a model: a layer, or one of the decoder's two scores."""

    config: Config
    prefix: str  # makes this place's leaf names unique
    count: int  # matrices in a family: 2|R| + 1 in a layer, |R| in the decoder
    entities: Rows
    relations: Rows
    out: int  # width of H', or of TD's difference vector
    relation_out: int  # width of R'

    @property
    def width(self) -> int:
        """The width of the entity rows that arrive here."""
        return self.entities.width

    def leaf(self, name: str, *shape: int, deviation: float, mean: float = 0.0) -> Leaf:
        """A parameter array of this place, drawn from N(mean, deviation^2)."""
        return Leaf(f"{self.prefix}/{name}", shape, deviation, mean)

    def vectors(
        self, name: str, deviation: float, *, mean: float = 0.0, width: int | None = None
    ) -> tuple[Leaf]:
        """The leaves of a family with one vector per relation."""
        return (self.leaf(name, self.count, width or self.width, deviation=deviation, mean=mean),)

    def matrix(self, name: str, rows: Rows, out: int) -> Leaf:
        """One free matrix, with the protocol's initial deviation."""
        shape = (rows.width, out) if rows.one_hot else (1, rows.width, out)
        return self.leaf(name, *shape, deviation=protocol_deviation(rows.width, out))

    def matrices(self, name: str, rows: Rows, out: int, deviation: float | None = None) -> Family:
        """Free matrices, one per relation, tied as `--sharing` says."""
        config, count, width = self.config, self.count, rows.width
        deviation = deviation or protocol_deviation(width, out)
        if config.sharing == "none" and rows.reads is not None:
            leaf = self.leaf(name, rows.reads, out, deviation=deviation)
            return Lookup((dataclasses.replace(leaf, compact=(count, width)),))
        if config.sharing == "none":
            return Dense((self.leaf(name, count, width, out, deviation=deviation),))
        # One-hot relations read a single row of their matrix, so there is nothing to decompose.
        if config.sharing == "shared" or (rows.one_hot and rows is self.relations):
            return Shared((self.matrix(name, rows, out),))
        if config.sharing == "basis":
            mixtures = self.vectors(f"{name}.mixtures", config.bases**-0.5, width=config.bases)
            bases = self.leaf(f"{name}.bases", config.bases, width, out, deviation=deviation)
            return Basis((*mixtures, bases))
        self._check_blocks(rows, out)
        shape = (count, config.blocks, width // config.blocks, out // config.blocks)
        return Block((self.leaf(name, *shape, deviation=deviation * config.blocks**0.5),))

    def _check_blocks(self, rows: Rows, out: int) -> None:
        if rows.one_hot:
            raise InputError("--sharing block cannot cut one-hot inputs. Use --inputs embedding.")
        common = math.gcd(rows.width, out)
        if common % self.config.blocks:
            divisors = ", ".join(str(n) for n in range(1, common + 1) if common % n == 0)
            raise InputError(
                f"--blocks {self.config.blocks} does not divide a matrix of {rows.width} x {out}. "
                f"Use one of {divisors}, or change --dim."
            )

    def require_multiple(self, method: str, step: int) -> None:
        """Refuses a width that `method` cannot cut into `step` equal parts."""
        if self.width % step:
            lower = self.width - self.width % step
            choices = " or ".join(str(n) for n in (lower, lower + step) if n)
            remedy = "" if self.width == self.config.dim else " with --inputs embedding"
            raise InputError(
                f"{method} needs a width that is a multiple of {step}, but it is {self.width}. "
                f"Use --dim {choices}{remedy}."
            )

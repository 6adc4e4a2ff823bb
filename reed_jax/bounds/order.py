"""The factors and order terms of Theorems 4.4 (TD) and 4.5 (SM) of Lee, Hwang and Whang.

An order term is what stands inside a theorem's O(.). It ranks designs, and bounds no error.
"""

import math
from typing import Any

import flax.struct
import jax
import jax.numpy as jnp
import jraph
from jax import Array

from reed_jax.bounds.arithmetic import Polynomial
from reed_jax.bounds.propagation import score_polynomial
from reed_jax.bounds.transductive import check_delta, log_theta
from reed_jax.errors import InputError
from reed_jax.models.decoders import Translational
from reed_jax.models.forward import checked
from reed_jax.models.leaves import Weights, squared_norms
from reed_jax.models.network import Network, find_weights
from reed_jax.models.own import NO_MARGIN_BOUND
from reed_jax.ops.layouts import pair_ranks


def _static() -> Any:
    return flax.struct.field(pytree_node=False)


class Factors(flax.struct.PyTreeNode):
    """Every factor of the paper's theorems, by name.

    `replace` changes one, to see its effect. That is exact for RAMP with free matrices; for other
    methods `log_structure` keeps its measured value.
    """

    s: Array  # the largest Frobenius norm of a learned matrix
    k_r: Array  # ||S_r||_inf for each relation, the largest over the layers
    entity_norm: Array  # ||X_ent||_2
    relation_norm: Array  # ||X_rel||_2
    # ln of this method's score polynomial over that of RAMP with free matrices: 0 for the latter.
    log_structure: Array
    c_phi: float  # Lipschitz constants; c_phi includes entity normalization
    c_rho: float
    c_psi: float
    N_w: int = _static()  # learned matrices, each counted once however often it is used
    d: int = _static()  # their longest side
    L: int = _static()
    m: int = _static()  # training triples
    N: int = _static()  # all triples
    translational: bool = _static()

    @property
    def theta(self) -> float:
        """3 ln(m) sqrt(m (1 - m/N)), or the exact constant where that does not bound it."""
        return math.exp(log_theta(self.m, self.N))

    @property
    def kappa(self) -> Array:
        """How far one layer's messages can stretch a row: C_phi C_rho C_psi sum_r k_r."""
        return self.c_phi * self.c_rho * self.c_psi * jnp.sum(self.k_r)

    @property
    def tau(self) -> Array:
        """The same with the node's own term: C_phi + kappa."""
        return self.c_phi + self.kappa

    @property
    def log_eta(self) -> Array:
        """eta_L = tau^L ||X_ent|| + kappa ||X_rel|| (1 + tau + ... + tau^(L-1))."""
        log_eta, log_step = jnp.log(self.entity_norm), jnp.log(self.kappa * self.relation_norm)
        for _ in range(self.L):
            log_eta = jnp.logaddexp(jnp.log(self.tau) + log_eta, log_step)
        return log_eta

    @property
    def log_zeta(self) -> Array:
        """zeta_L = 2 eta_L + ||X_rel||."""
        return jnp.logaddexp(math.log(2) + self.log_eta, jnp.log(self.relation_norm))

    @property
    def eta(self) -> Array:
        """exp(`log_eta`)."""
        return jnp.exp(self.log_eta)

    @property
    def zeta(self) -> Array:
        """exp(`log_zeta`)."""
        return jnp.exp(self.log_zeta)

    @property
    def log_sensitivity(self) -> Array:
        """ln(zeta_L s^L) for TD and ln(eta_L^2 s^(2L)) for SM, corrected for the method."""
        growth = self.L * jnp.log(self.s)
        free = self.log_zeta + growth if self.translational else 2 * (self.log_eta + growth)
        return free + self.log_structure


def diffusion_norms(network: Network) -> Array:
    """k_r: the largest total |weight| that an entity receives under each relation, in any layer."""
    graph, count = network.graph, network.architecture.num_edge_relations
    types = graph.edges.relations
    ranks = pair_ranks(graph.receivers, types)
    totals = jraph.segment_sum(jnp.abs(graph.edges.weights), ranks, len(ranks)).max(axis=1)
    return jnp.maximum(jraph.segment_max(totals[ranks], types, count), 0)


def max_norm(network: Network, weights: Weights, sharpness: float | None = None) -> Array:
    """s, the largest Frobenius norm of a matrix.

    After rescaling all norms tie, and the gradient of their maximum is arbitrary. With `sharpness`
    p this is their p-norm instead: smooth, never smaller, and at most N_w^(1/p) times larger.
    """
    leaves = network.architecture.leaves
    squares = jnp.concatenate([squared_norms(leaf, weights, network.owners) for leaf in leaves])
    logs = jnp.log(jnp.maximum(squares, jnp.finfo(squares.dtype).tiny)) / 2
    return jnp.exp(
        logs.max() if sharpness is None else jax.nn.logsumexp(sharpness * logs) / sharpness
    )


def explicit_polynomial(network: Network, factors: Factors) -> Polynomial:
    """P(s), from the paper's factors."""
    inputs = (factors.entity_norm, factors.relation_norm)
    return score_polynomial(network, jnp.log(factors.s), jnp.sum(factors.k_r), inputs)


def measure_factors(
    network: Network, weights: Any, m: int, N: int, *, sharpness: float | None = None
) -> Factors:
    """The factors for m training triples among N; differentiable in `weights`.

    A learned embedding counts as a matrix that multiplies one-hot inputs. `weights` is as in
    `find_weights`. `sharpness` smooths s.
    """
    if network.architecture.decoder_reads_graph:
        raise InputError(NO_MARGIN_BOUND)
    weights = find_weights(network, weights)
    network = checked(network)
    architecture = network.architecture
    act, leaves = architecture.activations, architecture.leaves
    norms = [jnp.ones(()) if x is None else jnp.linalg.norm(x, 2) for x in network.features]
    factors = Factors(
        s=max_norm(network, weights, sharpness),
        k_r=diffusion_norms(network),
        entity_norm=norms[0],
        relation_norm=norms[1],
        log_structure=jnp.zeros(()),
        c_phi=act.phi.lipschitz / (act.floor or 1.0),
        c_rho=act.rho.lipschitz,
        c_psi=act.psi.lipschitz,
        N_w=sum(leaf.num_matrices for leaf in leaves),
        d=max(max(leaf.sides) for leaf in leaves),
        L=len(architecture.layers),
        m=m,
        N=N,
        translational=isinstance(architecture.decoder, Translational),
    )
    actual = explicit_polynomial(network, factors).log_value - jnp.log(factors.s)
    return factors.replace(log_structure=actual - factors.log_sensitivity)


def log_confidence(m: int, N: int, delta: Array | float) -> Array:
    """ln(theta / delta). A traced delta cannot be checked, and gives NaN if it is out of range."""
    if not isinstance(delta, jax.core.Tracer):
        check_delta(float(delta))
    return log_theta(m, N) - jnp.where((delta > 0) & (delta < 1), jnp.log(delta), jnp.nan)


def log_order_term(factors: Factors, margin: Array | float, delta: float = 0.05) -> Array:
    """Returns ln sqrt((1/m - 1/N) (N_w L^2 G^2 d ln(N_w d) / gamma^2 + ln(theta / delta))).

    G is zeta_L s^L for TD and eta_L^2 s^(2L) for SM. At L = 0 only the second summand is left.
    """
    f = factors
    confidence = jnp.log(log_confidence(f.m, f.N, delta))
    log_size = jnp.log(f.N_w * f.L**2 * f.d * math.log(f.N_w * f.d))
    log_model = log_size + 2 * (f.log_sensitivity - jnp.log(margin))
    return (math.log(1 / f.m - 1 / f.N) + jnp.logaddexp(log_model, confidence)) / 2


def log_simplified_term(factors: Factors) -> Array:
    """Returns ln(L (sum_r k_r)^(nL) s^(nL) sqrt(N_w ln N_w)), with n = 1 for TD and 2 for SM.

    It is -inf at L = 0, where the term vanishes.
    """
    f = factors
    if not f.L:
        return jnp.full_like(f.s, -jnp.inf)
    growth = (1 if f.translational else 2) * f.L * jnp.log(f.s * jnp.sum(f.k_r))
    return math.log(f.L) + growth + f.log_structure + math.log(f.N_w * math.log(f.N_w)) / 2

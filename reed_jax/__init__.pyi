from . import linen, nnx
from .bounds.checking import check_method
from .bounds.margin import MarginBound, explicit_bound
from .bounds.measured_estimate import BoundEstimate, measured_bound_estimate
from .bounds.order import Factors, log_order_term, log_simplified_term, measure_factors
from .bounds.tight import tight_bound
from .certificates.protocol import certify_pool
from .certificates.records import Acceptance, Certificate, CertifiedModel
from .curate.audit.accuracy import TrueShare
from .curate.audit.draws import Draw
from .curate.audit.result import Audit
from .curate.audit.status import AuditStatus
from .curate.fitted import Fitted, load_model
from .curate.verbs.audit import Auditor
from .curate.verbs.certify import certify
from .curate.verbs.evaluate import evaluate
from .curate.verbs.explain import explain
from .curate.verbs.export import export
from .curate.verbs.fit import fit
from .curate.verbs.predict import complete, predict
from .curate.verbs.sample import Sample, sample
from .curate.verbs.suspects import suspects
from .data.datasets import load_dataset
from .data.inspection import inspect
from .data.known_datasets import KNOWN_NAMES, known_name
from .data.sources import read_triples
from .data.splits import is_as_drawn, resplit
from .errors import DivergedError, InputError
from .evaluation.generalization import measure
from .evaluation.measured_bound import MeasuredBound, measured_bound
from .evaluation.ranking import rank
from .evaluation.validation import measure_validation
from .graphs import add_inverses_and_self_loops, lay_out, triples_to_graph
from .io.writing import write_table
from .layers import (
    RampParams,
    SMParams,
    TDParams,
    init_ramp,
    init_sm,
    init_td,
    ramp_layer,
    sm_scores,
    td_scores,
)
from .linen import DecoderModule, EncoderModule, ReedModule
from .models.forward import encode, scores
from .models.leaves import Weights
from .models.model import Model
from .models.network import Network, build_network, find_weights, init_weights
from .models.normalization import initial_weights, normalize_weights
from .models.own import TripleModel
from .models.query import init_query_ramp, query_graph, query_scores
from .models.ramp import Activation
from .models.stack import stack_network
from .options.certificate import CertifyOptions
from .options.config import Config
from .options.data import ReadOptions, SplitOptions
from .records import Dataset, Labelled, Vocabulary
from .saving.models import save_model
from .training.adopting import as_model, transfer
from .training.certifying import certify_split
from .training.cost import Cost, available_memory
from .training.defaults import paper_config, paper_norms, practical_config
from .training.on_bound import NoisyModel, train_on_bound
from .training.side_by_side import stack_key, stacking_gain, train_many
from .training.train import check_job, train
from .training.untrained import network_for
from .version import __version__

__all__ = [
    "KNOWN_NAMES",
    "Acceptance",
    "Activation",
    "Audit",
    "AuditStatus",
    "Auditor",
    "BoundEstimate",
    "Certificate",
    "CertifiedModel",
    "CertifyOptions",
    "Config",
    "Cost",
    "Dataset",
    "DecoderModule",
    "DivergedError",
    "Draw",
    "EncoderModule",
    "Factors",
    "Fitted",
    "InputError",
    "Labelled",
    "MarginBound",
    "MeasuredBound",
    "Model",
    "Network",
    "NoisyModel",
    "RampParams",
    "ReadOptions",
    "ReedModule",
    "SMParams",
    "Sample",
    "SplitOptions",
    "TDParams",
    "TripleModel",
    "TrueShare",
    "Vocabulary",
    "Weights",
    "__version__",
    "add_inverses_and_self_loops",
    "as_model",
    "available_memory",
    "build_network",
    "certify",
    "certify_pool",
    "certify_split",
    "check_job",
    "check_method",
    "complete",
    "encode",
    "evaluate",
    "explain",
    "explicit_bound",
    "export",
    "find_weights",
    "fit",
    "init_query_ramp",
    "init_ramp",
    "init_sm",
    "init_td",
    "init_weights",
    "initial_weights",
    "inspect",
    "is_as_drawn",
    "known_name",
    "lay_out",
    "linen",
    "load_dataset",
    "load_model",
    "log_order_term",
    "log_simplified_term",
    "measure",
    "measure_factors",
    "measure_validation",
    "measured_bound",
    "measured_bound_estimate",
    "network_for",
    "nnx",
    "normalize_weights",
    "paper_config",
    "paper_norms",
    "practical_config",
    "predict",
    "query_graph",
    "query_scores",
    "ramp_layer",
    "rank",
    "read_triples",
    "resplit",
    "sample",
    "save_model",
    "scores",
    "sm_scores",
    "stack_key",
    "stack_network",
    "stacking_gain",
    "suspects",
    "td_scores",
    "tight_bound",
    "train",
    "train_many",
    "train_on_bound",
    "transfer",
    "triples_to_graph",
    "write_table",
]

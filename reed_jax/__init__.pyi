from .audit.draws import Draw
from .audit.result import Audit
from .bounds.factors import Factors, measure_factors
from .bounds.margin import MarginBound, explicit_bound
from .bounds.order import log_order_term, log_simplified_term
from .bounds.tight import tight_bound
from .certificates.protocol import certify_pool
from .certificates.records import Acceptance, Certificate, CertifiedModel
from .data.datasets import load_dataset
from .data.inspection import inspect
from .data.known_datasets import known_name
from .data.sources import read_triples
from .data.splits import resplit
from .errors import DivergedError, InputError
from .evaluation.generalization import measure
from .evaluation.ranking import rank
from .io.writing import write_table
from .judging.certify_split import certify_split
from .models.leaves import Weights
from .models.linen import DecoderModule, EncoderModule, ReedModule
from .models.model import Model
from .models.network import Network, build_network, encode, init_weights, scores
from .options.certificate import CertifyOptions
from .options.config import Config
from .options.data import ReadOptions, SplitOptions
from .records import Dataset, Labelled, Vocabulary
from .saving.models import Fitted, load_model, save_model
from .training.cost import Cost, available_memory
from .training.defaults import paper_config, paper_norms, practical_config
from .training.normalization import normalize_weights
from .training.stacking import stack_key, stacking_gain, train_many
from .training.train import check_job, train
from .verbs.certify import certify
from .verbs.evaluate import evaluate
from .verbs.export import export
from .verbs.fit import fit
from .verbs.predict import complete, predict
from .verbs.sample import Sample, sample
from .version import __version__

__all__ = [
    "Acceptance",
    "Audit",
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
    "Model",
    "Network",
    "ReadOptions",
    "ReedModule",
    "Sample",
    "SplitOptions",
    "Vocabulary",
    "Weights",
    "__version__",
    "available_memory",
    "build_network",
    "certify",
    "certify_pool",
    "certify_split",
    "check_job",
    "complete",
    "encode",
    "evaluate",
    "explicit_bound",
    "export",
    "fit",
    "init_weights",
    "inspect",
    "known_name",
    "load_dataset",
    "load_model",
    "log_order_term",
    "log_simplified_term",
    "measure",
    "measure_factors",
    "normalize_weights",
    "paper_config",
    "paper_norms",
    "practical_config",
    "predict",
    "rank",
    "read_triples",
    "resplit",
    "sample",
    "save_model",
    "scores",
    "stack_key",
    "stacking_gain",
    "tight_bound",
    "train",
    "train_many",
    "write_table",
]

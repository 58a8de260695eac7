"""Tables of records with labelled outliers, from the ODDS library."""

import numpy as np
import pyarrow as pa
import pyarrow.csv

from scripts.benchmarks.contest import header, row
from scripts.benchmarks.quality.columns import as_matrix
from scripts.benchmarks.quality.measures.rows import auc, average_precision
from scripts.benchmarks.quality.study import Candidate, Study


def print_scores(study: Study) -> None:
    tables = [pyarrow.csv.read_csv(path) for path in study.find("odds/*.csv")]
    if not tables:
        return
    header(f"ODDS, the mean of {len(tables)} tables", "Model", "AUC", "Average precision")
    records = Candidate.named("records")
    for candidate in study.candidates(*map(records.without, ("scaling", "clip", "shrinkage"))):
        means = np.mean([_judge(candidate, table) for table in tables], axis=0)
        row(candidate.title, *(f"{mean:.3f}" for mean in means))


def _judge(candidate: Candidate, table: pa.Table) -> tuple[float, float]:
    """Every model gets the same warm-up, so that all are judged on the same rows."""
    values = as_matrix(table.drop_columns("label").columns)
    warmup = max(250, 10 * values.shape[1])
    scores = candidate.having(warmup=warmup).run(values).score[warmup:]
    outliers = table["label"].to_numpy()[warmup:] > 0
    return auc(scores, outliers), average_precision(scores, outliers)

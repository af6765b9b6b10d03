"""Computing the quality measures of many utterances, as one table per measure."""

from collections.abc import Sequence

from snrplda.io.audio import Utterance
from snrplda.quality.measures import QUALITY_MEASURE_NAMES, QualityMeasureOptions, compute_quality_measures
from snrplda.quality.snr_estimator import SnrEstimator
from snrplda.runtime.jobs import Jobs

_MAX_BATCH_SIZE = 64  # utterances


def compute_quality_tables(
    utterances: Sequence[Utterance], options: QualityMeasureOptions, estimator: SnrEstimator | None, jobs: Jobs
) -> dict[str, dict[str, float]]:
    """Return {measure name: {utterance id: value}} for each of QUALITY_MEASURE_NAMES."""

    def measure_utterance(utterance: Utterance) -> tuple[float, ...]:
        return compute_quality_measures(utterance.read_channel_pair(), options, estimator)

    rows = list(jobs.each(measure_utterance, utterances, "SNR", _MAX_BATCH_SIZE))
    return {
        name: {utterance.id: row[column_index] for utterance, row in zip(utterances, rows)}
        for column_index, name in enumerate(QUALITY_MEASURE_NAMES)
    }

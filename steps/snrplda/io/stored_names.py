"""The names that model files use for a dataclass or a field, where they differ from its name in Python.

Stored names are the model format, and never change. To rename a stored dataclass or field, add its old name here.
"""

# Python class name: stored type name
_TYPE_NAMES: dict[str, str] = {
    "AugmentationSpec": "Recipe",
    "CalibrationNode": "Calibrating",
    "ExternalStream": "OutsideStream",
    "FusionNode": "Combining",
    "NoiseExcerpt": "Noise",
    "QualityMeasureOptions": "MeasureOptions",
    "ScoringNode": "Scoring",
    "SpeechDetector": "Detector",
}

# Python name of the class that declares the fields: {Python field name: stored field name}
_FIELD_NAMES: dict[str, dict[str, str]] = {
    "AugmentOptions": {
        "reverb_probability": "reverb",
        "equalizer_std": "equaliser",
        "ripple_std": "ripple",
        "band_limit_probability": "band_limit",
        "handset_probability": "handset",
        "far_field_probability": "echo",
        "clipping_probability": "clipping",
        "telephone_probability": "telephone",
    },
    "AugmentationSpec": {"augment_options": "change", "augmentation_name": "copy_name", "noise_names": "noises"},
    "Calibration": {
        "score_mean": "centre",
        "score_std": "deviation",
        "max_quality_features": "worst",
        "speaker_count": "speakers",
        "speaker_pair_count": "speaker_pairs",
        "impostor_count": "impostors",
        "impostor_pair_count": "impostor_pairs",
        "top_impostor_llrs": "highest_impostors",
        "false_accept_rate": "false_accept",
    },
    "Checkpoint": {"iteration_count": "iterations"},
    "Extractor": {"residual_gmm": "residual"},
    "Fusion": {"quality_tables": "side_info", "quality_ranges": "side_ranges"},
    "IvectorStream": {"preparation": "prepare"},
    "Network": {"fbank_options": "features"},
    "NoiseExcerpt": {"sample_rate": "rate"},
    "NoiseOptions": {"synthetic_noise_probability": "generated"},
    "ScoreOptions": {"enrollment_mode": "enrolment", "enrollment_augmentations": "enroll_copies"},
    "Scorer": {"impostor_std": "impostor_deviation", "cohort_quality_measures": "cohort_qualities"},
    "SnrEstimator": {"feature_mean": "centre", "feature_std": "scale", "hidden_weights": "hidden"},
    "System": {"enrollment_augmentations": "enrolment_copies", "quality_options": "snr"},
}


def get_stored_type_name(model_class: type) -> str:
    return _TYPE_NAMES.get(model_class.__name__, model_class.__name__)


def get_stored_field_name(model_class: type, field_name: str) -> str:
    for base_class in model_class.__mro__:
        if stored_name := _FIELD_NAMES.get(base_class.__name__, {}).get(field_name):
            return stored_name
    return field_name

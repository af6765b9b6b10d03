"""File formats, from bytes to values and back: Kaldi tables, audio, trial lists, models, the enrollment database."""

"""Operations on data directories: selection, validation, repair, segmentation and augmented sets."""

"""Logistic regression, fusion, SNR routing and quality-aware calibration."""

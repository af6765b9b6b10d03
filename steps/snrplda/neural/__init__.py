"""Running a speaker embedding network, and fine-tuning CAM++.

`campplus_torch` and `distillation` import PyTorch, an optional dependency. Import them only in order to train.
"""

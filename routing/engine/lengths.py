"""Predicting each model's output tokens, which every reported outcome teaches."""

import numpy as np

from routing.engine.arrays import Floats, Ints
from routing.engine.regression import Curvature, Design, Prior

USUAL_TOKENS = 250.0  # Assumed until an outcome is reported.
SHARED_SD = 0.08
OWN_SD = 0.1
MAX_RATIO = 8.0  # One runaway answer must not reprice its whole topic.
STEPS = 3


def fit_lengths(features: Floats, model: Ints, tokens: Floats, models: int) -> Floats:
    """Coefficients of the log of expected output tokens, by a gamma regression. Rows are sorted by model."""
    known = np.isfinite(tokens)
    model, tokens = model[known], np.maximum(tokens[known], 1)
    design = Design(features[known], model, models)
    usual = (tokens.sum() + USUAL_TOKENS * 1e-3) / (len(tokens) + 1e-3)
    levels = np.log((np.bincount(model, tokens, models) + usual) / (np.bincount(model, minlength=models) + 1))
    slopes = np.ones(features.shape[1] - 1)
    prior = Prior.tied(levels, np.eye(models), SHARED_SD * slopes, OWN_SD * slopes)
    information = prior.precision.copy()
    design.add_information(information, np.ones(len(tokens)))
    curvature, coefficients = Curvature(information), prior.mean
    for _ in range(STEPS):
        ratio = np.minimum(tokens * np.exp(-design.predict(coefficients.reshape(design.shape))), MAX_RATIO)
        coefficients = coefficients + curvature.solve(design.sums(ratio - 1) + prior.pull(coefficients))
    return coefficients.reshape(design.shape)
